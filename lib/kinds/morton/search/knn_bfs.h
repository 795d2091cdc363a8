/* Breadth-first k-NN. It serves the commonest search, with the fewest branches to mispredict: a few neighbours, in up
 * to three dimensions, with no filter.
 *
 * Two leaves beside the query give a radius that holds k points. Every block within it is then listed, breadth first,
 * and read, in no order and with no narrowing. That reads a little more than knn_dfs.h would, but no read waits for
 * another's result, and cache misses overlap: within a query, and across the queries of a group, which take each step
 * together. A query that this suits badly, since its radius holds too many blocks or too many near ties, gives up. */
#pragma once

#include "kinds/morton/search/rerank.h"

enum { BFS_K = RUN_SIZE - 2, BFS_NODES = 32, BFS_LEAVES = 32, QUERY_GROUP = 8 };

/* A point's packed bound is the bits of its lower bound, with its place among the candidates in the lowest ones. */
enum { PLACE_BITS = BFS_LEAVES * LEAF_SIZE - 1 };

/* Kept apart from the search's scalars, so that those can live in registers. */
typedef struct bfs_lists {
    entry_keys entries[BFS_NODES / 2];  /* of each node on the way down */
    float packed_bounds[3 * LEAF_SIZE]; /* those within the radius */
    const block *nodes[BFS_NODES], *leaves[BFS_LEAVES];
    /* Blocks to read: NODE_SIZE times an index into `nodes`, plus an entry. */
    int32_t listed_nodes[BFS_NODES + 2 * NODE_SIZE], listed_leaves[BFS_LEAVES + 2 * NODE_SIZE];
    probe from;
} ALIGNED bfs_lists;

typedef struct bfs_state {
    floats search_radius; /* the same in every lane, and with all of PLACE_BITS set */
    floats least, second; /* if k is 1, in place of `packed_bounds`: each lane's two least */
    bfs_lists *lists;
    float error; /* the greatest of any leaf read */
    bool failed;
    int node_count, leaf_count, bound_count, listed_node_count, listed_leaf_count;
    uint32_t points_read;
    size_t query;
} bfs_state;

/* What holds for all queries. Pass constants where you have them. */
typedef struct knn_params {
    kernel_shape shape;
    bool k_is_one;
    bool alone; /* there is no other query to overlap with */
    bool large; /* too large for the nearer caches, and so worth prefetching */
    int k;
    float cap;
} knn_params;

/* ---- Down to the first leaves ---- */

INLINE const block *child_of(knn_params params, const block *node, int entry) {
    return links_of(node, params.shape.dims)->child[entry];
}

/* For prefetching only. A point's squared distance to its neighbour is about `share` of an entry's squared diagonal. */
INLINE floats guess_radius(knn_params params, const block *node, int entry, float share) {
    float diagonal = 0;
    for (int axis = 0; axis < params.shape.dims; axis++) {
        float side = node_highs(node, params.shape.dims, axis)[entry] - node_lows(node, params.shape.dims, axis)[entry];
        diagonal += side * side;
    }
    return floats_all(diagonal * share * (float)params.k);
}

/* The runner-up is needed so often that reading it unasked costs less than guessing wrong. */
INLINE void choose_first_leaves(knn_params params, bfs_state *restrict self, const block *node, entry_keys *entries,
                                int nearest) {
    self->lists->leaves[0] = self->lists->leaves[1] = child_of(params, node, nearest);
    uint32_t others = node->leaves & ~(1U << nearest);
    self->leaf_count = 1 + (others != 0);
    if (others != 0) self->lists->leaves[1] = child_of(params, node, take_nearest_among(entries, others));
    if (!params.large) return;
    prefetch_leaf(params.shape, self->lists->leaves[0]);
    prefetch_leaf(params.shape, self->lists->leaves[1]);
    if (params.alone) self->search_radius = guess_radius(params, node, nearest, 0.015F);
    if (params.alone && params.k_is_one) /* The answer is most likely among its rows. */
        prefetch_rows(params.shape, self->lists->leaves[0]);
}

/* Reads `node`, and returns the next on the way; NULL at the end. */
INLINE const block *step_down(knn_params params, bfs_state *restrict self, const block *node) {
    if (UNLIKELY(!node->ordinary || self->node_count == BFS_NODES / 2)) {
        self->failed = true;
        return NULL;
    }
    uint32_t holding;
    entry_keys entries = measure_entries(params.shape, NULL, node, self->lists->from.key, &holding);
    int entry;
    if (params.alone && node->lane > 1 && holding != 0) /* Known long before the least key is. */
        mark_done(&entries, entry = __builtin_ctz(holding));
    else
        entry = take_nearest(&entries);
    bool ends = node->leaves >> entry & 1;
    if (ends) choose_first_leaves(params, self, node, &entries, entry);
    self->lists->entries[self->node_count] = entries;
    self->lists->nodes[self->node_count++] = node;
    if (ends) return NULL;
    const block *child = child_of(params, node, entry);
    if (params.large && !params.alone) prefetch_node(params.shape, child);
    if (params.large && params.alone && node->lane == 2)
        for (uint32_t near = entries_within(&entries, guess_radius(params, node, entry, 0.003F)); near != 0;)
            prefetch_node(params.shape, child_of(params, node, pop_bit(&near)));
    return child;
}

/* ---- Packed bounds ---- */

/* Infinite where there is no point. */
INLINE void bound_leaf(knn_params params, bfs_state *restrict self, int which, int count, floats *packed_bounds) {
    leaf_gaps gaps = measure_codes(params.shape, self->lists->leaves[which], self->lists->from.key);
    self->error = MAX(self->error, gaps.error);
    self->points_read += count;
    for (int v = 0; v < LEAF_VECTORS; v++) {
        ints lower = (ints)floats_max(lower_bounds(&gaps, v), floats_all(0x1p-124F)); /* Subnormals are slow. */
        ints packed = (lower & ~PLACE_BITS) | (ints_iota() + (which * LEAF_SIZE + v * FLOATS));
        packed_bounds[v] = floats_keep((floats)packed, low_bits(count) >> v * FLOATS, floats_all(INFINITY));
    }
}

INLINE void keep_bounds(knn_params params, bfs_state *restrict self, const floats *packed_bounds) {

    for (int v = 0; v < LEAF_VECTORS; v++) {
        if (params.k_is_one) {
            self->second = floats_min(self->second, floats_max(self->least, packed_bounds[v]));
            self->least = floats_min(self->least, packed_bounds[v]);
        } else {
            uint32_t near = floats_at_most(packed_bounds[v], self->search_radius);
            ints_compress(self->lists->packed_bounds + self->bound_count, (ints)packed_bounds[v], near);
            self->bound_count += __builtin_popcount(near);
        }
    }
}

/* From a packed bound that k points are within, to the upper bound of any of them. */
INLINE void narrow_radius(knn_params params, bfs_state *restrict self, floats kth) {
    floats upper = floats_muladd(kth, floats_all(1 + 3 * BOUND_SLACK), floats_all(2.1F * self->error));
    self->search_radius = (floats)((ints)floats_min(upper, floats_all(params.cap)) | PLACE_BITS);
}

INLINE floats kth_of_run(knn_params params, const floats *run) {
    return RUN_VECTORS == 1 ? floats_permute(*run, (params.k - 1) + (ints){0})
                            : floats_all(((const float *)run)[params.k - 1]);
}

/* Replaces the last two runs' worth of packed bounds by the lesser one, in order. A packed bound that this drops is no
 * nearer than the run's last, so the query gives up if that is within the radius in the end. */
INLINE void halve_bounds(knn_params params, bfs_state *restrict self) {
    int first = MAX(self->bound_count - 2 * RUN_SIZE, 0);
    floats runs[2 * RUN_VECTORS], *packed_bounds = (floats *)(self->lists->packed_bounds + first);
    for (int v = 0; v < 2 * RUN_VECTORS; v++)
        runs[v] =
            floats_keep(packed_bounds[v], low_bits(self->bound_count - first) >> v * FLOATS, floats_all(INFINITY));
    floats_sort_lesser_half(runs);
    for (int v = 0; v < RUN_VECTORS; v++) packed_bounds[v] = runs[v];
    self->bound_count = first + RUN_SIZE;
    floats before = self->search_radius;
    narrow_radius(params, self, kth_of_run(params, runs));
    self->search_radius = floats_min(before, self->search_radius);
}

/* ---- The steps that follow ---- */

INLINE void read_first_leaves(knn_params params, bfs_state *restrict self) {
    floats first[LEAF_VECTORS], second[LEAF_VECTORS], folded[LEAF_VECTORS];
    self->error = 0;
    self->points_read = 0;
    self->bound_count = 0;
    bound_leaf(params, self, 0, self->lists->leaves[0]->count, first);
    bound_leaf(params, self, 1, self->leaf_count > 1 ? self->lists->leaves[1]->count : 0, second);
    self->leaf_count = 2;
    if (params.k_is_one) {
        self->least = self->second = floats_all(INFINITY);
    } else { /* Leaves are seldom full, so laying one backward over the other loses few points. */
        for (int v = 0; v < LEAF_VECTORS; v++)
            folded[v] = floats_min(first[v], floats_swap(second[LEAF_VECTORS - 1 - v], FLOATS - 1));
        narrow_radius(params, self, kth_of_run(params, floats_sort_lesser_half(folded)));
    }
    keep_bounds(params, self, first);
    keep_bounds(params, self, second);
    if (params.k_is_one) narrow_radius(params, self, (floats)ints_least((ints)self->least));
    self->failed = self->search_radius[0] >= NO_RADIUS;
}

INLINE void list_entries(bfs_state *restrict self, int which, const entry_keys *entries) {
    uint32_t near = entries_within(entries, self->search_radius), leaves = self->lists->nodes[which]->leaves;
    for (int v = 0; v < NODE_VECTORS; v++) {
        ints names = ints_iota() + (which * NODE_SIZE + v * FLOATS);
        uint32_t near_leaves = (near & leaves) >> v * FLOATS & low_bits(FLOATS);
        uint32_t near_nodes = (near & ~leaves) >> v * FLOATS & low_bits(FLOATS);
        ints_compress(self->lists->listed_leaves + self->listed_leaf_count, names, near_leaves);
        ints_compress(self->lists->listed_nodes + self->listed_node_count, names, near_nodes);
        self->listed_leaf_count += __builtin_popcount(near_leaves);
        self->listed_node_count += __builtin_popcount(near_nodes);
    }
    self->failed |= (self->listed_leaf_count > BFS_LEAVES - 2) | (self->listed_node_count > BFS_NODES / 2);
}

INLINE const block *listed_block(knn_params params, const bfs_state *self, int32_t name) {
    return child_of(params, self->lists->nodes[(uint32_t)name / NODE_SIZE], name & (NODE_SIZE - 1));
}

INLINE void fetch_listed_leaves(knn_params params, bfs_state *restrict self) {
    for (; !self->failed && self->leaf_count - 2 < self->listed_leaf_count; self->leaf_count++) {
        self->lists->leaves[self->leaf_count] =
            listed_block(params, self, self->lists->listed_leaves[self->leaf_count - 2]);
        prefetch_leaf(params.shape, self->lists->leaves[self->leaf_count]);
    }
}

INLINE bool any_off_path(const bfs_state *self) {
    uint32_t near = 0;
    for (int which = 0; which < self->node_count; which++)
        near |= entries_within(&self->lists->entries[which], self->search_radius);
    return near != 0;
}

INLINE void list_off_path(knn_params params, bfs_state *restrict self) {
    self->listed_node_count = self->listed_leaf_count = 0;
    for (int which = self->node_count - 1; which >= 0 && !self->failed; which--)
        list_entries(self, which, &self->lists->entries[which]);
    if (!params.large || self->failed) return;
    for (int i = 0; i < self->listed_node_count; i++)
        prefetch_node(params.shape, listed_block(params, self, self->lists->listed_nodes[i]));
    fetch_listed_leaves(params, self);
}

INLINE void read_listed_nodes(knn_params params, bfs_state *restrict self) {
    for (int i = 0; i < self->listed_node_count && !self->failed; i++) {
        const block *node = self->lists->nodes[self->node_count] =
            listed_block(params, self, self->lists->listed_nodes[i]);
        uint32_t holding;
        entry_keys entries = measure_entries(params.shape, NULL, node, self->lists->from.key, &holding);
        self->failed |= !node->ordinary;
        list_entries(self, self->node_count++, &entries);
    }
    if (params.large) fetch_listed_leaves(params, self);
}

INLINE candidates candidates_of(const bfs_state *self, int count) {
    return (candidates){self->lists->leaves, (const int32_t *)self->lists->packed_bounds, PLACE_BITS, count};
}

INLINE void read_listed_leaves(knn_params params, bfs_state *restrict self) {
    for (int i = 0; i < self->listed_leaf_count; i++) {
        const block *leaf = self->lists->leaves[2 + i] = listed_block(params, self, self->lists->listed_leaves[i]);
        floats packed_bounds[LEAF_VECTORS];
        while (!params.k_is_one && UNLIKELY(self->bound_count > 2 * RUN_SIZE)) halve_bounds(params, self);
        bound_leaf(params, self, 2 + i, leaf->count, packed_bounds);
        int before = self->bound_count;
        keep_bounds(params, self, packed_bounds);
        if (params.large && params.alone && !params.k_is_one)
            prefetch_candidates(params.shape, candidates_of(self, self->bound_count), before);
    }
}

/* Leaves them in `packed_bounds`, in order but for near ties. */
INLINE void choose_candidates(knn_params params, bfs_state *restrict self) {
    floats *packed_bounds = (floats *)self->lists->packed_bounds;
    uint32_t near = 0;
    if (params.k_is_one) {
        floats least = (floats)ints_least((ints)self->least);
        narrow_radius(params, self, least);
        near = floats_at_most(self->least, self->search_radius);
        self->failed = floats_at_most(self->second, self->search_radius) != 0;
        if (__builtin_popcount(near) == 1)
            packed_bounds[0] = least;
        else
            ints_compress(packed_bounds, (ints)self->least, near);
    } else {
        do halve_bounds(params, self);
        while (UNLIKELY(self->bound_count > RUN_SIZE));
        for (int v = 0; v < RUN_VECTORS; v++)
            near |= floats_at_most(packed_bounds[v], self->search_radius) << v * FLOATS;
        self->failed = near == low_bits(RUN_SIZE);
    }
    self->bound_count = __builtin_popcount(near);
    if (params.large && !params.alone && !self->failed)
        prefetch_candidates(params.shape, candidates_of(self, self->bound_count), 0);
}

INLINE void finish(knn_params params, const nearest_job *job, const bfs_state *self) {
    int usual = params.k_is_one ? 1 : params.k; /* It is known long before the true count. */
    if (UNLIKELY(self->bound_count != usual)) {
        candidates all = candidates_of(self, self->bound_count);
        reranker *shared = params.shape.metric == ZNEAR_GEO ? rerank_geo
                           : params.shape.dims == 2         ? rerank_plane
                                                            : rerank_solid;
        shared(job, self->query, &self->lists->from, &all);
    } else {
        rerank(params.shape, job, self->query, &self->lists->from, candidates_of(self, usual));
    }
    job->search->blocks_examined += self->node_count + 2 + self->listed_leaf_count;
    job->search->points_examined += self->points_read;
}

INLINE void start(knn_params params, const nearest_job *job, size_t turn, bfs_lists *lists, bfs_state *self) {
    self->lists = lists;
    self->node_count = 0;
    self->query = next_query(params.shape, job, turn, &lists->from);
    self->failed = !key_is_ordinary(params.shape.dims, lists->from.key);
}

/* Returns 1 if it gave up. */
INLINE uint32_t run_alone(knn_params params, const nearest_job *job, size_t turn) {
    bfs_lists lists;
    bfs_state self;
    start(params, job, turn, &lists, &self);
    for (const block *node = job->root; !self.failed && node != NULL;) node = step_down(params, &self, node);
    if (UNLIKELY(self.failed)) return 1;
    if (params.large) { /* While the first leaves are on their way, a speculative search fetches what a guessed radius
                           holds. */
        bfs_state speculative = self;
        speculative.leaf_count = 2;
        list_off_path(params, &speculative);
        read_listed_nodes(params, &speculative);
    }
    read_first_leaves(params, &self);
    if (UNLIKELY(self.failed)) return 1;
    if (params.large && !params.k_is_one) prefetch_candidates(params.shape, candidates_of(&self, self.bound_count), 0);
    self.listed_leaf_count = 0;
    if (!params.k_is_one || any_off_path(&self)) {
        list_off_path(params, &self);
        read_listed_nodes(params, &self);
        if (UNLIKELY(self.failed)) return 1;
        read_listed_leaves(params, &self);
    }
    choose_candidates(params, &self);
    if (UNLIKELY(self.failed)) return 1;
    finish(params, job, &self);
    return 0;
}

#define FOR_THOSE_RUNNING(self)                                                                                        \
    for (bfs_state * (self) = query_group; (self) < query_group + count; (self)++)                                     \
        if (!UNLIKELY((self)->failed))

/* Runs `count` queries from the turn `first` on, and returns a bit for each that gave up. */
INLINE uint32_t run_group(knn_params params, const nearest_job *job, size_t first, int count) {
    bfs_lists lists[QUERY_GROUP];
    bfs_state query_group[QUERY_GROUP];
    const block *ahead[QUERY_GROUP];
    uint32_t descending = 0, failed = 0;
    for (int i = 0; i < count; i++) {
        start(params, job, first + i, &lists[i], &query_group[i]);
        ahead[i] = job->root;
        descending |= (uint32_t)!query_group[i].failed << i;
    }
    while (descending != 0)
        for (uint32_t rest = descending; rest != 0;) {
            int i = pop_bit(&rest);
            if ((ahead[i] = step_down(params, &query_group[i], ahead[i])) == NULL) descending ^= 1U << i;
        }
    FOR_THOSE_RUNNING(self) read_first_leaves(params, self);
    FOR_THOSE_RUNNING(self) list_off_path(params, self);
    FOR_THOSE_RUNNING(self) read_listed_nodes(params, self);
    FOR_THOSE_RUNNING(self) {
        read_listed_leaves(params, self);
        choose_candidates(params, self);
    }
    FOR_THOSE_RUNNING(self) finish(params, job, self);
    for (int i = 0; i < count; i++) failed |= (uint32_t)query_group[i].failed << i;
    return failed;
}

INLINE knn_params params_of(kernel_shape shape, bool k_is_one, bool alone, const nearest_job *job) {
    return (knn_params){shape,  k_is_one,
                        alone,  job->root->lane > 3,
                        job->k, cap_of(shape.norm, job->format->space, job->limits->within)};
}

/* Makes a function for each case, so that each gets the registers to itself. */
#define DEFINE_BFS_CASE(name, shape, k_is_one, alone)                                                                  \
    __attribute__((noinline)) static uint32_t name(const nearest_job *job, size_t first, int count) {                  \
        knn_params params = params_of(shape, k_is_one, alone, job);                                                    \
        return (alone) ? run_alone(params, job, first) : run_group(params, job, first, count);                         \
    }

#define DEFINE_BFS(name, shape)                                                                                        \
    DEFINE_BFS_CASE(name##_one_alone, shape, true, true)                                                               \
    DEFINE_BFS_CASE(name##_few_alone, shape, false, true)                                                              \
    DEFINE_BFS_CASE(name##_one, shape, true, false)                                                                    \
    DEFINE_BFS_CASE(name##_few, shape, false, false)                                                                   \
    INLINE uint32_t name(const nearest_job *job, size_t first, int count) {                                            \
        if (count == 1) return job->k == 1 ? name##_one_alone(job, first, 1) : name##_few_alone(job, first, 1);        \
        return job->k == 1 ? name##_one(job, first, count) : name##_few(job, first, count);                            \
    }

DEFINE_BFS(knn_bfs_geo, SHAPE_geo(NULL))
DEFINE_BFS(knn_bfs_plane, SHAPE_plane(NULL))
DEFINE_BFS(knn_bfs_solid, SHAPE_solid(NULL))
