/* The Split-Reduce tree of a polytope, in its frame. Cells are halved on each axis in turn, and a leaf keeps a few of
 * the gauges.
 *
 * Invariant: a point of a leaf's cell at which none of the leaf's gauges exceeds `limit` is within eps of the
 * polytope. The root holds every such point, with room to spare. A cell wholly outside keeps the gauges that show it,
 * so every point that is turned away has a halfspace to blame, and that is what rays follow. */
#pragma once

#include "polytope/frame.h"

/* Its gauges are `count` numbers for each axis in turn, from gauges[first * dims]. */
typedef struct tree_leaf {
    uint32_t first, count;
} tree_leaf;

typedef struct tree_node {
    uint32_t halves; /* the lower one, which the upper follows; 0 in a leaf */

    union {
        double split;
        tree_leaf leaf;
    };
} tree_node;

enum { GAUGE_OVERRUN = 16 }; /* Vectors may read this many numbers past the last gauge. */

typedef struct tree {
    affine_frame frame;
    double low[MAX_AXES], high[MAX_AXES]; /* the root's cell */
    double limit;                         /* a little over 1, so that rounding cannot turn away the boundary */
    tree_node *nodes;
    double *gauges;
    uint32_t *numbers; /* of the halfspace behind each gauge */
    size_t leaf_count;
    int depth, fullest_leaf;

    /* A shortcut past the top levels: for each cell of a uniform grid over the root, the deepest node that holds it. */
    uint32_t *grid;
    int grid_bits; /* per axis */
    double cells_per_unit[MAX_AXES];
} tree;

/* Call tree_destroy() afterwards, whatever this returns. */
znear_status tree_build(tree *tree, const halfspaces *given, double eps, int facets, build_budget *budget);
void tree_destroy(tree *tree);

/* First moves a point beyond the root, or a NaN, onto the root's boundary, where every point is refused. */
INLINE tree_leaf tree_locate(const tree *tree, int dims, double *placed) {
    uint32_t cell = 0;
    for (int k = 0; k < dims; k++) {
        placed[k] = MAX(placed[k], tree->low[k]);
        placed[k] = MIN(placed[k], tree->high[k]);
        cell = cell << tree->grid_bits | (uint32_t)(int)((placed[k] - tree->low[k]) * tree->cells_per_unit[k]);
    }
    const tree_node *node = &tree->nodes[tree->grid[cell]];
    while (node->halves != 0)
        for (int k = 0; k < dims && node->halves != 0; k++)
            node = &tree->nodes[node->halves + (placed[k] > node->split)];
    return node->leaf;
}
