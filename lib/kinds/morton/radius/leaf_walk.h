/* The first step of a radius search: listing the leaves near a box. */
#pragma once

#include "kinds/morton/search/bounds.h"

enum { LISTED_LEAVES = 128 };

/* What holds for all queries. */
typedef struct radius_params {
    kernel_shape shape;
    search *search;
    const list_format *format;
    const block *root;
    const radius_batch *batch;
    const filter *filter; /* NULL for none */
    double gap;           /* no hit is farther, with room for the rounding of floats */
    float cap;            /* the same, as a bound */
} radius_params;

typedef struct leaf_walk {
    const block *nodes[MAX_LANES * NODE_SIZE]; /* still to be read */
    const block *leaves[LISTED_LEAVES];
    int node_count, leaf_count;
    bool failed; /* it met magnitudes that are not ordinary */
} leaf_walk;

INLINE void walk_start(radius_params params, leaf_walk *walk) {
    walk->nodes[0] = params.root;
    walk->node_count = 1;
    walk->failed = false;
}

INLINE uint32_t entries_near(radius_params params, const block *node, const double *low, const double *high) {
    int dims = params.shape.dims;
    floats sums[NODE_VECTORS] = {0};
    for (int axis = 0; axis < dims; axis++) {
        floats from = floats_all((float)(low[axis] - block_origin(node)[axis]));
        floats to = floats_all((float)(high[axis] - block_origin(node)[axis]));
        const floats *lows = (const floats *)node_lows(node, dims, axis);
        const floats *highs = (const floats *)node_highs(node, dims, axis);
        for (int v = 0; v < NODE_VECTORS; v++) {
            floats side = floats_max(floats_max(lows[v] - to, from - highs[v]), floats_all(0));
            sums[v] = add_side(params.shape.norm, sums[v], side);
        }
    }
    uint32_t near = 0;
    for (int v = 0; v < NODE_VECTORS; v++) near |= floats_at_most(sums[v], floats_all(params.cap)) << v * FLOATS;
    near &= low_bits(node->count);
    return params.filter != NULL && near != 0 ? near & node_verdict(params.filter, node, dims).some : near;
}

/* Lists the next leaves. The walk is over when no nodes are left. */
INLINE void walk_on(radius_params params, leaf_walk *restrict walk, const double *low, const double *high) {
    int nodes = walk->node_count, leaves = 0, read = 0;
    for (; nodes > 0 && leaves <= LISTED_LEAVES - NODE_SIZE; read++) {
        const block *node = walk->nodes[--nodes];
        if (UNLIKELY(!node->ordinary)) {
            walk->failed = true;
            break;
        }
        block *const *children = links_of(node, params.shape.dims)->child;
        uint32_t near = entries_near(params, node, low, high);
        for (uint32_t rest = near & ~node->leaves; rest != 0;) walk->nodes[nodes++] = children[pop_bit(&rest)];
        for (uint32_t rest = near & node->leaves; rest != 0; leaves++) {
            walk->leaves[leaves] = children[pop_bit(&rest)];
            prefetch_leaf(params.shape, walk->leaves[leaves]);
        }
    }
    walk->node_count = nodes;
    walk->leaf_count = leaves;
    params.search->blocks_examined += read + leaves;
    params.search->work_since_check += read + leaves;
}

/* Of the slots that are `near`, those that hold a match. */
INLINE slot_set matching_slots(radius_params params, const block *leaf, slot_set near) {
    params.search->points_examined += leaf->count;
    near &= low_bits(leaf->count);
    return params.filter != NULL && near != 0 ? filter_slots(params.filter, leaf_page(leaf), near) : near;
}
