/* The breadth-first k-NN of a group of queries. Each step is one loop over the work of all of them, and asks for the
 * memory that the next step reads. So their cache misses overlap, and a query costs almost no mispredicted branch. */
#pragma once

#include "kinds/morton/search/bfs_steps.h"

enum { QUERY_GROUP = 32 };

typedef struct group_query {
    bfs_state state;
    size_t number; /* in the batch */
    const block *first_leaf, *second_leaf;
    uint32_t last_visit; /* on its way down */
    int last_entry;
    double key[3], cos_latitude; /* as in a probe, which is far larger */
    bfs_lists lists;
} ALIGNED group_query;

/* A block that a query is to read. */
typedef struct visit {
    const block *block;
    group_query *query;
} visit;

typedef struct query_group {
    group_query queries[QUERY_GROUP];
    entry_keys entries[QUERY_GROUP * BFS_DEPTH]; /* those passed over, for each node on the ways down */
    visit nodes[QUERY_GROUP * BFS_LISTED + 1], leaves[QUERY_GROUP * BFS_LISTED + 1];
    near_entries near[QUERY_GROUP * BFS_LISTED + 1];
} query_group;

#define FOR_THOSE_RUNNING(query)                                                                                       \
    for (group_query * (query) = group->queries; (query) < group->queries + count; (query)++)                          \
        if (!gave_up(&(query)->state))

INLINE int begin_group(bfs_params params, const nearest_job *job, size_t first, int count, query_group *group) {
    int visits = 0;
    key_range range = near_range(params, job->root);
    for (int i = 0; i < count; i++) {
        group_query *query = &group->queries[i];
        probe from;
        query->number = next_query(params.shape, job, first + i, &from);
        for (int axis = 0; axis < params.shape.dims; axis++) query->key[axis] = from.key[axis];
        query->cos_latitude = from.cos_latitude;
        query->state.listed = 0;
        query->state.radius = -1;
        if (!key_in_range(params, range, query->key))
            give_up(&query->state);
        else
            group->nodes[visits++] = (visit){job->root, query};
    }
    return visits;
}

/* Takes all queries down to their first leaves, a node each in turn. Returns the number of nodes visited. */
INLINE int descend_group(bfs_params params, query_group *group, size_t end) {
    for (size_t at = 0; at < end; at++) {
        const block *node = group->nodes[at].block;
        group_query *query = group->nodes[at].query;
        uint32_t holding;
        entry_keys entries = measure_from(params.shape, false, node, query->key, NULL, &holding);
        int entry = take_nearest(&entries);
        group->entries[at] = entries;
        if (UNLIKELY(!node->ordinary || end == COUNT_OF(group->entries))) {
            give_up(&query->state);
            continue;
        }
        const block *child = child_of(params, node, entry);
        query->first_leaf = child;
        query->last_visit = (uint32_t)at;
        query->last_entry = entry;
        group->nodes[end] = (visit){child, query};
        end += ~node->leaves >> entry & 1;
        if (node->lane == 2) prefetch_node(params.shape, child);
    }
    return (int)end;
}

INLINE void fetch_first_leaves(bfs_params params, query_group *group, group_query *query) {
    prefetch_leaf(params.shape, query->first_leaf);
    if (params.k_is_one) return;
    query->second_leaf = take_runner_up(params, group->nodes[query->last_visit].block,
                                        &group->entries[query->last_visit], query->last_entry);
    prefetch_leaf(params.shape, query->second_leaf);
}

/* Returns the number of points read. */
INLINE int find_first_radius(bfs_params params, group_query *query) {
    const block *second = params.k_is_one ? NULL : query->second_leaf;
    return read_first_leaves(params, &query->state, &query->lists, query->first_leaf, second, query->key);
}

/* Lists the leaves within the queries' radii, given the nodes on their ways down. Returns their number. */
INLINE size_t list_leaves(bfs_params params, const nearest_job *job, query_group *group, int visits) {
    near_queue queue = {group->near, group->near};
    for (int at = 0; at < visits; at++) {
        group_query *query = group->nodes[at].query;
        push_near(&queue, group->nodes[at].block, &group->entries[at], query->state.radius,
                  (uint32_t)((char *)query - (char *)group));
    }
    size_t leaves = 0;
    for (;;) {
        size_t nodes = 0;
        while (queue.first != queue.end) {
            group_query *query = (group_query *)((char *)group + queue.first->query);
            bool is_leaf;
            const block *child = pop_near(params, &queue, &is_leaf);
            query->state.listed++;
            if (gave_up(&query->state)) continue;
            group->leaves[leaves] = group->nodes[nodes] = (visit){child, query};
            leaves += is_leaf;
            nodes += !is_leaf;
            prefetch_leaf(params.shape, child);
        }
        if (nodes == 0) return leaves;
        job->search->blocks_examined += nodes;
        for (size_t at = 0; at < nodes; at++) prefetch_node(params.shape, group->nodes[at].block);
        queue = (near_queue){group->near, group->near};
        for (size_t at = 0; at < nodes; at++) {
            const block *node = group->nodes[at].block;
            group_query *query = group->nodes[at].query;
            uint32_t holding;
            entry_keys entries = measure_from(params.shape, false, node, query->key, NULL, &holding);
            if (UNLIKELY(!node->ordinary)) give_up(&query->state);
            push_near(&queue, node, &entries, query->state.radius, (uint32_t)((char *)query - (char *)group));
        }
    }
}

INLINE void answer_query(bfs_params params, const nearest_job *job, const group_query *query) {
    knn_single asked = single_of(job, params.shape.width, query->number);
    probe from; /* Measuring needs no key. */
    for (int axis = 0; axis < params.shape.width; axis++) from.point[axis] = asked.point[axis];
    from.cos_latitude = query->cos_latitude;
    job->counts[query->number] = bfs_answer(params, job->format, &asked, &from, &query->lists, query->state.gap_count);
}

/* Runs `count` queries from the turn `first` on, and returns a bit for each that gave up. */
INLINE uint64_t knn_bfs_group(kernel_shape shape, bool k_is_one, const nearest_job *job, size_t first, int count) {
    bfs_params params = bfs_params_of(shape, k_is_one, job->format->space, job->k, job->limits->within);
    query_group memory, *group = &memory;
    size_t points = 0;
    int visits = descend_group(params, group, begin_group(params, job, first, count, group));
    FOR_THOSE_RUNNING(query) fetch_first_leaves(params, group, query);
    FOR_THOSE_RUNNING(query) points += find_first_radius(params, query);
    size_t leaves = list_leaves(params, job, group, visits);
    for (size_t at = 0; at < leaves; at++) {
        group_query *query = group->leaves[at].query;
        points += read_leaf(params, &query->state, &query->lists, group->leaves[at].block, query->key);
    }
    FOR_THOSE_RUNNING(query) {
        choose_candidates(params, &query->state, &query->lists);
        if (!UNLIKELY(query->state.gap_count < params.k))
            prefetch_candidates(shape, candidates_of(&query->lists, k_is_one ? 1 : params.k), 0);
    }
    uint64_t failed = 0;
    for (int i = 0; i < count; i++) {
        group_query *query = &group->queries[i];
        if (gave_up(&query->state)) {
            failed |= UINT64_C(1) << i;
            continue;
        }
        answer_query(params, job, query);
    }
    if (has_details_to_prefetch(job)) FOR_THOSE_RUNNING(query) prefetch_details(job, query->number);
    job->search->blocks_examined += visits + first_leaf_count(params) * count + leaves;
    job->search->points_examined += points;
    return failed;
}
