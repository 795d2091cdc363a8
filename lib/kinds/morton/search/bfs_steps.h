/* The steps of a breadth-first k-NN. It serves the commonest search, with the fewest branches to mispredict: a few
 * neighbours, in up to three dimensions, with no filter.
 *
 * A leaf or two beside the query give a radius that holds k points. Every block within it is then listed and read, in
 * no order. That reads a little more than knn_dfs.h would, but no read waits for another's result, so cache misses
 * overlap. A query that this suits badly, since its radius holds too many blocks or too many near ties, gives up.
 *
 * knn_bfs_single.h takes one query through the steps, and knn_bfs_group.h many at once. */
#pragma once

#include "kernels/sorting_network.h"
#include "kinds/morton/search/rerank.h"

enum { BFS_K = RUN_SIZE - 2, BFS_DEPTH = 16, BFS_LEAVES = 32 };

/* The blocks that a query may list, beside those on its way down. */
enum { BFS_LISTED = BFS_LEAVES - 2 };

/* A point's packed gap is the bits of its estimated gap, with its place among the candidates in the lowest ones. */
enum { PLACE_BITS = BFS_LEAVES * LEAF_SIZE - 1 };

/* What holds for all queries. Pass constants where you have them. */
typedef struct bfs_params {
    kernel_shape shape;
    bool k_is_one;
    int k;
    float cap;
    const float *beyond; /* NULL unless the query is far outside the data; see add_far_side() */
} bfs_params;

/* Kept apart from a query's state, so that that can live in registers. */
typedef struct bfs_lists {
    int32_t packed_gaps[3 * LEAF_SIZE]; /* those within the radius */
    const page *pages[BFS_LEAVES];      /* of the leaves read */
} ALIGNED bfs_lists;

typedef struct bfs_state {
    ints least, second; /* if k is 1, in place of `packed_gaps`: each lane's two least */
    float radius;       /* k points are within it, unless it is the cap */
    float error;        /* the greatest of any leaf read */
    int leaf_count, gap_count;
    int listed; /* above BFS_LISTED once the query has given up */
} bfs_state;

INLINE void give_up(bfs_state *state) {
    state->listed = BFS_LISTED + 1;
}

INLINE bool gave_up(const bfs_state *state) {
    return UNLIKELY(state->listed > BFS_LISTED);
}

/* The runner-up is needed so often, unless k is 1, that reading it unasked costs less than guessing wrong. */
INLINE int first_leaf_count(bfs_params params) {
    return params.k_is_one ? 1 : 2;
}

/* The keys that a search takes. */
typedef struct key_range {
    double low[3], high[3];
} key_range;

/* Leaves out those that are not ordinary, and those so far outside the root's box that knn_bfs_far() does better. */
INLINE key_range near_range(bfs_params params, const block *root) {
    int dims = params.shape.dims;
    const double *low = block_low(root, dims), *high = block_high(root, dims);
    double margin = params.shape.metric == ZNEAR_L2 && params.cap == NO_RADIUS ? 0 : INFINITY;
    for (int axis = 0; axis < dims; axis++) margin = MAX(margin, (high[axis] - low[axis]) / 8);
    key_range range;
    for (int axis = 0; axis < dims; axis++) {
        range.low[axis] = MAX(low[axis] - margin, -ORDINARY_LIMIT);
        range.high[axis] = MIN(high[axis] + margin, ORDINARY_LIMIT);
    }
    return range;
}

INLINE bool key_in_range(bfs_params params, key_range range, const double *key) {
    for (int axis = 0; axis < params.shape.dims; axis++)
        if (UNLIKELY(key[axis] < range.low[axis] || key[axis] > range.high[axis])) return false;
    return true;
}

/* ---- Nodes ---- */

INLINE const block *child_of(bfs_params params, const block *node, int entry) {
    return links_of(node, params.shape.dims)->child[entry];
}

/* Takes the nearest leaf that is left among a node's entries. NULL if there is none. */
INLINE const block *take_runner_up(bfs_params params, const block *node, entry_keys *entries, int nearest) {
    if (!UNLIKELY(node->lane > 1 || node->count == 1)) return child_of(params, node, take_nearest(entries));
    uint32_t others = node->leaves & ~(1U << nearest);
    return others != 0 ? child_of(params, node, take_nearest_among(entries, others)) : NULL;
}

/* Entries of a node that a query has yet to open. */
typedef struct near_entries {
    const block *node;
    uint32_t entries, query;
} near_entries;

/* A queue, which is filled and emptied with no branch for each node. */
typedef struct near_queue {
    near_entries *first, *end;
} near_queue;

INLINE void push_near(near_queue *queue, const block *node, const entry_keys *entries, float radius, uint32_t query) {
    uint32_t near = entries_within(entries, floats_all(radius));
    *queue->end = (near_entries){node, near, query};
    queue->end += near != 0;
}

/* Removes one entry from queue->first. */
INLINE const block *pop_near(bfs_params params, near_queue *queue, bool *is_leaf) {
    near_entries *first = queue->first;
    uint32_t rest = first->entries;
    int entry = pop_bit(&rest);
    first->entries = rest;
    queue->first += rest == 0;
    *is_leaf = first->node->leaves >> entry & 1;
    return child_of(params, first->node, entry);
}

/* ---- Leaves ---- */

typedef struct packed_leaf {
    ints gaps[LEAF_VECTORS]; /* INT32_MAX where there is no point */
    float error;
} packed_leaf;

INLINE packed_leaf pack_leaf(bfs_params params, bfs_state *restrict state, bfs_lists *lists, const block *leaf,
                             int count, const double *key) {
    leaf_gaps measured = measure_codes(params.shape, leaf, key, params.beyond);
    packed_leaf packed = {.error = measured.error};
    ints places = ints_iota() + state->leaf_count * LEAF_SIZE;
    for (int v = 0; v < LEAF_VECTORS; v++)
        packed.gaps[v] = ((ints)measured.gaps[v] & ~PLACE_BITS) | (places + v * FLOATS) | lanes_from(count, v);
    lists->pages[state->leaf_count++] = leaf_page(leaf);
    state->error = MAX(state->error, measured.error);
    return packed;
}

/* From a packed gap that k points are within, to a bound on their true gaps with room for the slack of any other. */
INLINE void set_bfs_radius(bfs_params params, bfs_state *state, int32_t kth) {
    float gap;
    memcpy(&gap, &kth, sizeof gap);
    floats radius = floats_muladd(floats_all(gap), floats_all(1 + 4 * BOUND_SLACK), floats_all(1.1F * state->error));
    state->radius = floats_min(radius, floats_all(params.cap))[0]; /* The cap, if a missing point made it NaN. */
}

/* The greatest packed gap that a point within the radius can have, given its leaf's error. */
INLINE floats packed_radius(const bfs_state *state, float error) {
    return floats_all(state->radius + 1.1F * error);
}

INLINE void keep_least(bfs_state *state, ints gaps) {
    state->second = ints_min(state->second, ints_max(state->least, gaps));
    state->least = ints_min(state->least, gaps);
}

INLINE void keep_gaps(bfs_params params, bfs_state *restrict state, bfs_lists *lists, const packed_leaf *leaf) {
    for (int v = 0; v < LEAF_VECTORS; v++) {
        if (params.k_is_one) {
            keep_least(state, leaf->gaps[v]);
        } else {
            uint32_t near = floats_at_most((floats)leaf->gaps[v], packed_radius(state, leaf->error));
            ints_compress(lists->packed_gaps + state->gap_count, leaf->gaps[v], near);
            state->gap_count += __builtin_popcount(near);
        }
    }
}

/* Replaces the last two runs' worth of packed gaps by the lesser one, in order. One that this drops is no nearer than
 * the run's last, so the query gives up if that is within the radius in the end. */
INLINE void halve_gaps(bfs_params params, bfs_state *restrict state, bfs_lists *lists, int first) {
    ints runs[2 * RUN_VECTORS], *packed_gaps = (ints *)(lists->packed_gaps + first);
    for (int v = 0; v < 2 * RUN_VECTORS; v++) {
        ints absent = lanes_from(state->gap_count - first, v);
        runs[v] = (packed_gaps[v] & INT32_MAX) | absent;
    }
    runs_sort_lesser_half(runs);
    for (int v = 0; v < RUN_VECTORS; v++) packed_gaps[v] = runs[v];
    state->gap_count = first + RUN_SIZE;
    float before = state->radius;
    set_bfs_radius(params, state, lists->packed_gaps[first + params.k - 1]);
    state->radius = MIN(before, state->radius);
}

INLINE void shorten_gaps(bfs_params params, bfs_state *restrict state, bfs_lists *lists) {
    while (UNLIKELY(state->gap_count > 2 * RUN_SIZE)) halve_gaps(params, state, lists, state->gap_count - 2 * RUN_SIZE);
}

/* Returns the number of points read. */
INLINE int read_leaf(bfs_params params, bfs_state *restrict state, bfs_lists *lists, const block *leaf,
                     const double *key) {
    if (!params.k_is_one) shorten_gaps(params, state, lists);
    packed_leaf packed = pack_leaf(params, state, lists, leaf, leaf->count, key);
    keep_gaps(params, state, lists, &packed);
    return leaf->count;
}

/* A packed gap that k points of two leaves are within. It sorts only the least of each four slots, two from each leaf,
 * so it may be above the true k-th. */
INLINE int32_t about_kth(bfs_params params, const packed_leaf *first, const packed_leaf *second) {
    ints runs[2 * RUN_VECTORS];
    int32_t sorted[RUN_SIZE];
    for (int v = 0; v < RUN_VECTORS; v++) {
        runs[v] = ints_min(first->gaps[v], first->gaps[RUN_VECTORS + v]);
        runs[RUN_VECTORS + v] = ints_min(second->gaps[v], second->gaps[RUN_VECTORS + v]);
    }
    runs_fold(runs);
    run_sort(runs);
    for (int v = 0; v < RUN_VECTORS; v++) ((ints *)sorted)[v] = runs[v];
    return sorted[params.k - 1];
}

/* Starts the state, and sets the first radius. `second` may be NULL. Returns the number of points read. */
INLINE int read_first_leaves(bfs_params params, bfs_state *restrict state, bfs_lists *lists, const block *first,
                             const block *second, const double *key) {
    int points = first->count;
    state->error = 0;
    state->leaf_count = state->gap_count = state->listed = 0;
    packed_leaf nearest = pack_leaf(params, state, lists, first, first->count, key);
    if (params.k_is_one) {
        state->least = nearest.gaps[0];
        state->second = ints_all(INT32_MAX);
        for (int v = 1; v < LEAF_VECTORS; v++) keep_least(state, nearest.gaps[v]);
        set_bfs_radius(params, state, ints_least(state->least)[0]);
    } else {
        int more = second != NULL ? second->count : 0;
        packed_leaf next = pack_leaf(params, state, lists, second != NULL ? second : first, more, key);
        points += more;
        set_bfs_radius(params, state, about_kth(params, &nearest, &next));
        keep_gaps(params, state, lists, &nearest);
        keep_gaps(params, state, lists, &next);
    }
    if (UNLIKELY(state->radius >= NO_RADIUS)) give_up(state);
    return points;
}

/* ---- The end ---- */

INLINE candidates candidates_of(const bfs_lists *lists, int count) {
    return (candidates){lists->pages, lists->packed_gaps, PLACE_BITS, count};
}

INLINE void choose_nearest(bfs_params params, bfs_state *restrict state, bfs_lists *lists) {
    lists->packed_gaps[0] = ints_least(state->least)[0];
    set_bfs_radius(params, state, lists->packed_gaps[0]);
    floats radius = packed_radius(state, state->error);
    uint32_t near = floats_at_most((floats)state->least, radius);
    if (UNLIKELY(floats_at_most((floats)state->second, radius) != 0)) give_up(state);
    state->gap_count = __builtin_popcount(near);
    if (UNLIKELY(state->gap_count > 1)) ints_compress(lists->packed_gaps, state->least, near);
}

/* Leaves the candidates in `packed_gaps`, in order but for near ties. */
INLINE void choose_candidates(bfs_params params, bfs_state *restrict state, bfs_lists *lists) {
    if (params.k_is_one) return choose_nearest(params, state, lists);
    shorten_gaps(params, state, lists);
    halve_gaps(params, state, lists, 0);
    uint32_t near = 0;
    for (int v = 0; v < RUN_VECTORS; v++)
        near |= floats_at_most(((floats *)lists->packed_gaps)[v], packed_radius(state, state->error)) << v * FLOATS;
    if (UNLIKELY(near == low_bits(RUN_SIZE))) give_up(state);
    state->gap_count = __builtin_popcount(near);
}

/* Returns the number of hits stored. */
INLINE int bfs_answer(bfs_params params, const list_format *format, const knn_single *asked, const probe *from,
                      const bfs_lists *lists, int count) {
    int k = params.k_is_one ? 1 : params.k; /* It is known long before the count. */
    if (!UNLIKELY(count != k || !answer_in_order(params.shape, asked, from, candidates_of(lists, k)))) return k;
    candidates all = candidates_of(lists, count);
    knn_single copy = *asked; /* So that the original can stay in registers. */
    reranker *shared = params.shape.metric == ZNEAR_GEO ? rerank_geo
                       : params.shape.dims == 2         ? rerank_plane
                                                        : rerank_solid;
    return shared(format, &copy, from, &all);
}

INLINE bfs_params bfs_params_of(kernel_shape shape, bool k_is_one, const space *space, int k, double within) {
    if (!UNLIKELY(within < INFINITY)) return (bfs_params){shape, k_is_one, k, NO_RADIUS};
    return (bfs_params){shape, k_is_one, k, cap_of(shape.norm, space, within) * (1 + 3 * BOUND_SLACK)};
}
