/* The breadth-first k-NN of one query. With no other query to turn to, in a large index it guesses its radius, and
 * fetches what that holds while its first leaves are on their way. */
#pragma once

#include "kinds/morton/search/bfs_steps.h"

/* The nodes on the way down, with the entries that were passed over. */
typedef struct bfs_path {
    entry_keys entries[BFS_DEPTH];
    const block *nodes[BFS_DEPTH];
} ALIGNED bfs_path;

typedef struct single_query {
    double key[3];
    bool large; /* the index is too large for the caches */
    bfs_path *path;
    ptrdiff_t last;    /* node of the path */
    entry_keys passed; /* in each lane, the least of the path's entries */
    const block *first_leaf, *second_leaf;
    int points_read;
} single_query;

INLINE entry_keys measure_node(bfs_params params, const block *node, const double *key, uint32_t *holding) {
    if (params.beyond != NULL) return measure_from(params.shape, false, node, key, params.beyond, holding);
    return measure_entries(params.shape, NULL, node, key, holding);
}

/* ---- Fetching ahead ---- */

INLINE bool is_large(int dims, const block *root) {
    enum { CACHED_POINTS = 200000 };

    ints sizes = {0};
    for (int v = 0; v < NODE_VECTORS; v++)
        sizes += (((const ints *)links_of(root, dims)->size)[v] >> 4 & INT32_MAX >> 3) & ~lanes_from(root->count, v);
    return ints_total(sizes) > CACHED_POINTS / 16;
}

/* A point's squared distance to its neighbour is about `share` of an entry's squared diagonal. */
INLINE floats guess_radius(bfs_params params, const block *node, int entry, float share) {
    float diagonal = 0;
    for (int axis = 0; axis < params.shape.dims; axis++) {
        float side = node_highs(node, params.shape.dims, axis)[entry] - node_lows(node, params.shape.dims, axis)[entry];
        diagonal += side * side;
    }
    return floats_all(diagonal * share * (params.k_is_one ? 1 : (float)params.k));
}

/* The child that is next on the way down, and those beside it. */
INLINE void prefetch_near_nodes(bfs_params params, const block *node, const entry_keys *entries, int entry) {
    prefetch_node(params.shape, child_of(params, node, entry));
    for (uint32_t near = entries_within(entries, guess_radius(params, node, entry, 0.003F)); near != 0;)
        prefetch_node(params.shape, child_of(params, node, pop_bit(&near)));
}

INLINE void prefetch_leaves_within(bfs_params params, const block *node, const entry_keys *entries, floats radius) {
    for (uint32_t near = entries_within(entries, radius); near != 0;)
        prefetch_leaf(params.shape, child_of(params, node, pop_bit(&near)));
}

/* Given the first leaf's entry, in the last node of the path. */
INLINE void prefetch_near_leaves(bfs_params params, const single_query *query, const block *node,
                                 const entry_keys *entries, int entry) {
    prefetch_rows(params.shape, query->first_leaf);
    if (!params.k_is_one) prefetch_rows(params.shape, query->second_leaf);
    floats radius = guess_radius(params, node, entry, 0.015F);
    prefetch_leaves_within(params, node, entries, radius);
    if (query->last == 0) return;
    const block *parent = query->path->nodes[query->last - 1];
    for (uint32_t near = entries_within(&query->path->entries[query->last - 1], radius) & ~parent->leaves; near != 0;) {
        const block *sibling = child_of(params, parent, pop_bit(&near));
        uint32_t holding;
        entry_keys others = measure_node(params, sibling, query->key, &holding);
        prefetch_leaves_within(params, sibling, &others, radius);
    }
}

/* ---- The steps ---- */

INLINE void add_to_path(single_query *query, const block *node, const entry_keys *entries) {
    query->path->entries[query->last] = *entries;
    query->path->nodes[query->last] = node;
    for (int v = 0; v < NODE_VECTORS; v++) query->passed.keys[v] = ints_min(query->passed.keys[v], entries->keys[v]);
}

/* Finds the first leaves. Returns false if it gave up. */
INLINE bool descend_single(bfs_params params, single_query *query, const block *node) {
    entry_keys entries;
    int entry;
    for (int v = 0; v < NODE_VECTORS; v++) query->passed.keys[v] = ints_all(INT32_MAX);
    for (query->last = 0;; query->last++) {
        if (UNLIKELY(!node->ordinary || query->last == BFS_DEPTH)) return false;
        uint32_t holding;
        entries = measure_node(params, node, query->key, &holding);
        if (node->lane > 1 && holding != 0) { /* Known long before the least key is. */
            entry = __builtin_ctz(holding);
            mark_done(&entries, entry);
        } else {
            if (UNLIKELY(query->last == 0) && !key_in_range(params, near_range(params, node), query->key)) return false;
            entry = take_nearest(&entries);
        }
        if (node->leaves >> entry & 1) break;
        add_to_path(query, node, &entries);
        if (query->large && node->lane == 2) prefetch_near_nodes(params, node, &entries, entry);
        node = child_of(params, node, entry);
    }
    query->first_leaf = child_of(params, node, entry);
    prefetch_leaf(params.shape, query->first_leaf);
    query->second_leaf = params.k_is_one ? NULL : take_runner_up(params, node, &entries, entry);
    if (!params.k_is_one) prefetch_leaf(params.shape, query->second_leaf);
    add_to_path(query, node, &entries);
    if (query->large) prefetch_near_leaves(params, query, node, &entries, entry);
    return true;
}

/* Lists and reads all else that is within the radius. */
INLINE void read_near_leaves(bfs_params params, single_query *query, bfs_state *state, bfs_lists *lists) {
    near_entries queued[BFS_DEPTH + BFS_LISTED + 1];
    near_queue queue = {queued, queued};
    for (ptrdiff_t at = query->last; at >= 0; at--)
        push_near(&queue, query->path->nodes[at], &query->path->entries[at], state->radius, 0);
    const block *leaves[BFS_LISTED];
    int leaf_count = 0;
    while (queue.first != queue.end) {
        bool is_leaf;
        const block *child = pop_near(params, &queue, &is_leaf);
        state->listed++;
        if (gave_up(state)) return;
        if (is_leaf) {
            leaves[leaf_count++] = child;
            prefetch_leaf(params.shape, child);
            if (params.k_is_one && query->large) prefetch_rows(params.shape, child);
            continue;
        }
        if (UNLIKELY(!child->ordinary)) return give_up(state);
        uint32_t holding;
        entry_keys entries = measure_node(params, child, query->key, &holding);
        push_near(&queue, child, &entries, state->radius, 0);
    }
    for (int i = 0; i < leaf_count; i++) query->points_read += read_leaf(params, state, lists, leaves[i], query->key);
}

/* Returns false if it gave up. */
INLINE bool search_single(bfs_params params, knn_single *single, const list_format *format, const block *root,
                          const probe *from, const double *key) {
    bfs_path path;
    single_query query = {.path = &path, .large = is_large(params.shape.dims, root)};
    for (int axis = 0; axis < params.shape.dims; axis++) query.key[axis] = key[axis];
    if (UNLIKELY(!key_is_ordinary(params.shape.dims, query.key) || !descend_single(params, &query, root))) return false;
    bfs_lists lists;
    bfs_state state;
    query.points_read = read_first_leaves(params, &state, &lists, query.first_leaf, query.second_leaf, query.key);
    if (gave_up(&state)) return false;
    if (!params.k_is_one || entries_within(&query.passed, floats_all(state.radius)) != 0)
        read_near_leaves(params, &query, &state, &lists);
    choose_candidates(params, &state, &lists);
    if (gave_up(&state)) return false;
    single->blocks_examined = (uint32_t)query.last + 1 + first_leaf_count(params) + state.listed;
    single->points_examined = query.points_read;
    single->count = bfs_answer(params, format, single, from, &lists, state.gap_count);
    return true;
}

INLINE bool knn_bfs_single(kernel_shape shape, bool k_is_one, knn_single *single, const list_format *format,
                           const block *root) {
    probe from;
    probe_at(shape.metric, shape.width, shape.dims, single->point, &from);
    bfs_params params = bfs_params_of(shape, k_is_one, format->space, single->k, single->within);
    return search_single(params, single, format, root, &from, shape.metric == ZNEAR_GEO ? from.key : single->point);
}

/* A second try at a Euclidean query that gave up, if it lies outside the data's box; see add_far_side(). */
INLINE bool knn_bfs_far(kernel_shape shape, knn_single *single, const list_format *format, const block *root) {
    probe from;
    probe_at(shape.metric, shape.width, shape.dims, single->point, &from);
    const double *low = block_low(root, shape.dims), *high = block_high(root, shape.dims);
    double key[3];
    float beyond[3], total = 0;
    for (int axis = 0; axis < shape.dims; axis++) {
        key[axis] = MAX(low[axis], MIN(from.key[axis], high[axis]));
        beyond[axis] = (float)MIN(fabs(from.key[axis] - key[axis]), 2 * ORDINARY_LIMIT);
        total += beyond[axis];
    }
    if (total == 0 || total > ORDINARY_LIMIT) return false;
    return search_single((bfs_params){shape, false, single->k, NO_RADIUS, beyond}, single, format, root, &from, key);
}
