/* The Split-Reduce tree of a polytope, in its frame. Cells are halved on each axis in turn, and a leaf keeps a few of
 * the gauges.
 *
 * Invariant: a point of a leaf's cell at which none of the leaf's gauges exceeds `limit` is within eps of the
 * polytope. The root holds every such point, with room to spare. A cell wholly outside keeps the gauges that show it,
 * so every point that is turned away has a halfspace to blame, and that is what rays follow. */
#pragma once

#include "polytope/frame.h"

/* A leaf leads to itself, so that many descents can go in step with no branch. */
typedef struct tree_node {
    double split;  /* INFINITY in a leaf */
    uint32_t next; /* the lower half; the upper follows it */
    uint32_t leaf;
} tree_node;

/* Its gauges are `count` numbers for each axis in turn, from gauges[first * dims]. */
typedef struct tree_leaf {
    uint32_t first, count;
} tree_leaf;

enum { GAUGE_OVERRUN = 16 }; /* Vectors may read this many numbers past the last gauge. */

typedef struct tree {
    frame frame;
    double low[MAX_AXES], high[MAX_AXES]; /* the root's cell */
    double limit;                         /* a little over 1, so that rounding cannot turn away the boundary */
    tree_node *nodes;
    tree_leaf *leaves;
    double *gauges;
    uint32_t *numbers; /* of the halfspace behind each gauge */
    size_t leaf_count;
    int depth, fullest_leaf;
} tree;

/* Call tree_destroy() afterwards, whatever this returns. */
znear_status tree_build(tree *tree, const halfspaces *given, double eps, int facets, effort *effort);
void tree_destroy(tree *tree);

/* Finds the leaves of `count` placed points, as numbers of nodes. Their waits for memory overlap. */
INLINE void tree_descend(const tree *tree, int dims, const double (*placed)[MAX_AXES], int count, uint32_t *at) {
    for (int i = 0; i < count; i++) at[i] = 0;
    for (uint32_t moved = 1; moved != 0;) {
        moved = 0;
        for (int i = 0; i < count; i++) {
            uint32_t node = at[i], before_last = node;
            for (int axis = 0; axis < dims; axis++) {
                before_last = node;
                node = tree->nodes[node].next + (placed[i][axis] > tree->nodes[node].split);
            }
            moved |= node ^ before_last;
            at[i] = node;
        }
    }
}
