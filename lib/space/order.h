/* Morton order on raw doubles, with no bounds and no interleaving.
 *
 * Read each coordinate as a sign and an endless binary fraction. The level of two coordinates is the place of their
 * highest differing bit, and differing signs outrank every place. Of two keys, the axis with the highest level decides
 * by plain `<`; on equal levels the first axis does. Equal keys are ordered by a 64-bit tie. Keys that agree above a
 * level form a cube, so a run of this order between two high boundaries is a quadtree cell. */
#pragma once

#include "base/base.h"

/* A boundary in the order. `key` and `tie` are the first position on its far side. */
typedef struct boundary {
    double key[MAX_DIMS];
    uint64_t tie;
    uint32_t height; /* greater for the boundary between larger cells */
} boundary;

/* Whether (a, a_tie) comes before (b, b_tie). The kernels hold the vector form; this one is the definition. */
bool order_before(int dims, const double *a, uint64_t a_tie, const double *b, uint64_t b_tie);

/* The highest boundary that crosses a box with distinct corners. Returns the axis it cuts, at cut->key[axis]. */
int order_cut_box(int dims, const double *low, const double *high, boundary *cut);

/* The highest boundary among 2 to 32 distinct positions in that box. Returns those past it, a bit each. */
uint32_t order_cut(int dims, const double *low, const double *high, const double *keys, const uint64_t *ties, int count,
                   boundary *cut);
