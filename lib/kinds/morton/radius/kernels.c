/* Radius search. A walk lists the leaves near a query, their codes pick the candidates, and those are measured exactly.
 *
 * Queries that follow each other and lie close together form a group, which shares one walk. The points near the
 * group's box are decoded once, into dense arrays of floats, and each query then scans those without a branch. */
#include "kinds/morton/radius/kernels.h"

#include "kinds/morton/radius/picks.h"

enum { GROUP_QUERIES = 32, GROUP_DIMS = 3 };

/* A group's box is at most this many radii wide. */
static const double GROUP_WIDTH = 5;

/* ---- One query ---- */

INLINE void pick_by_codes(radius_params params, const leaf_walk *walk, const double *key, pick_list *list) {
    int count = 0;
    for (int which = 0; which < walk->leaf_count; which++) {
        leaf_gaps gaps = measure_codes(params.shape, walk->leaves[which], key, NULL);
        slot_set near = 0;
        for (int v = 0; v < LEAF_VECTORS; v++)
            near |= floats_at_most(lower_bounds(&gaps, v), floats_all(params.cap)) << v * FLOATS;
        near = matching_slots(params, walk->leaves[which], near);
        for (int v = 0; v < LEAF_VECTORS; v++) {
            uint32_t lanes = near >> v * FLOATS & low_bits(FLOATS);
            ints_compress(list->picks + count, places_in(which, v), lanes);
            count += __builtin_popcount(lanes);
        }
    }
    list->count = count;
}

/* If the walk fails, the query has no hits in the list. */
INLINE znear_status search_alone(radius_params params, size_t query, const probe *from, leaf_walk *walk) {
    params.batch->counts[query] = 0;
    walk_start(params, walk);
    walk->failed = !key_is_ordinary(params.shape.dims, from->key);
    while (walk->node_count > 0 && !walk->failed) {
        pick_list list;
        walk_on(params, walk, from->key, from->key);
        pick_by_codes(params, walk, from->key, &list);
        params.batch->counts[query] += (uint32_t)list.count;
        TRY(measure_picks(params, walk, &list, query, from));
        if (search_should_stop(params.search, 0)) return FAIL_STOPPED();
    }
    if (!walk->failed) return sort_last_hits(params, query, 1);
    params.batch->found->count -= params.batch->counts[query];
    return ZNEAR_OK;
}

/* ---- Groups ---- */

typedef struct query_group {
    size_t first;
    int count;
    double low[GROUP_DIMS], high[GROUP_DIMS];
    probe members[GROUP_QUERIES];
} query_group;

/* The points near a group, relative to the low corner of its box. */
typedef struct decoded_points {
    float axes[GROUP_DIMS][MOST_PLACES + FLOATS];
    int32_t places[MOST_PLACES + FLOATS];
    int32_t id_ranks[MOST_PLACES + FLOATS]; /* if the batch has ids */
    int count;
    float cap; /* the bound within which a hit must lie, given the errors of their codes */
} decoded_points;

INLINE void probe_query(radius_params params, size_t query, probe *from) {
    kernel_shape shape = params.shape;
    probe_at(shape.metric, shape.width, shape.dims, params.batch->points + query * shape.width, from);
}

/* Widens the group's box to hold the key, unless it would get too wide. */
INLINE bool group_admits(radius_params params, query_group *group, const double *key) {
    bool fits = true;
    for (int axis = 0; axis < params.shape.dims; axis++)
        fits &= MAX(group->high[axis], key[axis]) - MIN(group->low[axis], key[axis]) <= GROUP_WIDTH * params.gap;
    for (int axis = 0; fits && axis < params.shape.dims; axis++) {
        group->low[axis] = MIN(group->low[axis], key[axis]);
        group->high[axis] = MAX(group->high[axis], key[axis]);
    }
    return fits;
}

INLINE void form_group(radius_params params, size_t first, query_group *group) {
    int dims = params.shape.dims, most = (int)MIN(params.batch->count - first, GROUP_QUERIES);
    group->first = first;
    group->count = 1;
    probe_query(params, first, &group->members[0]);
    if (dims > GROUP_DIMS) return;
    for (int axis = 0; axis < dims; axis++) group->low[axis] = group->high[axis] = group->members[0].key[axis];
    for (; group->count < most; group->count++) {
        probe_query(params, first + group->count, &group->members[group->count]);
        if (!group_admits(params, group, group->members[group->count].key)) return;
    }
}

/* For decoded points whose codes are off by up to `error` on each axis. Floats relative to the group round as well. */
INLINE float cap_with_error(radius_params params, float error) {
    float reach = (float)params.gap * (1 + BOUND_SLACK) + error * 1.1F * (float)params.shape.dims;
    return params.shape.norm == NORM_L2 ? reach * reach : reach;
}

/* Appends the matches of one listed leaf that lie near the group's box, and returns the new count. */
INLINE int decode_leaf(radius_params params, const query_group *group, const block *leaf, int which, int count,
                       decoded_points *restrict decoded) {
    int dims = MIN(params.shape.dims, GROUP_DIMS);
    floats keys[GROUP_DIMS][LEAF_VECTORS], sums[LEAF_VECTORS] = {0};
    for (int axis = 0; axis < dims; axis++) {
        floats offset = floats_all((float)(block_origin(leaf)[axis] - group->low[axis]));
        floats width = floats_all((float)(group->high[axis] - group->low[axis]));
        const int16_t *codes = leaf_codes(leaf, dims, axis);
        for (ptrdiff_t v = 0; v < LEAF_VECTORS; v++) {
            keys[axis][v] = floats_muladd(floats_of_codes(codes + v * FLOATS), floats_all(leaf->step), offset);
            floats side = floats_max(floats_max(-keys[axis][v], keys[axis][v] - width), floats_all(0));
            sums[v] = add_side(params.shape.norm, sums[v], side);
        }
    }
    slot_set near = 0;
    for (int v = 0; v < LEAF_VECTORS; v++)
        near |= floats_at_most(sums[v], floats_all(cap_with_error(params, leaf->error))) << v * FLOATS;
    near = matching_slots(params, leaf, near);
    for (int v = 0; v < LEAF_VECTORS; v++) {
        uint32_t lanes = near >> v * FLOATS & low_bits(FLOATS);
        for (int axis = 0; axis < dims; axis++) ints_compress(decoded->axes[axis] + count, (ints)keys[axis][v], lanes);
        ints_compress(decoded->places + count, places_in(which, v), lanes);
        count += __builtin_popcount(lanes);
    }
    return count;
}

/* The last vector is filled up with zeros, since stray subnormals would slow the scan. */
INLINE void decode_leaves(radius_params params, const query_group *group, const leaf_walk *walk,
                          decoded_points *restrict decoded) {
    int count = 0;
    float error = 0;
    for (int which = 0; which < walk->leaf_count; which++) {
        count = decode_leaf(params, group, walk->leaves[which], which, count, decoded);
        error = MAX(error, walk->leaves[which]->error);
    }
    for (int axis = 0; axis < GROUP_DIMS; axis++) *(floats *)(decoded->axes[axis] + count) = floats_all(0);
    decoded->count = count;
    decoded->cap = cap_with_error(params, error);
}

/* A stand-in for an id, which orders the integers within 2^31 of `pivot`. Other ids share the two extreme ranks. */
INLINE int32_t rank_of_id(const schema *schema, const cell *id, const cell *pivot) {
    if (schema->text_ids) return INT32_MAX;
    __int128 apart = (__int128)(uint64_t)*id - (uint64_t)*pivot;
    return (int32_t)MAX(MIN(apart, INT32_MAX), INT32_MIN);
}

/* No greater id has a lesser rank than this. */
INLINE int32_t least_greater_rank(int32_t rank) {
    return rank + (rank != INT32_MIN && rank != INT32_MAX);
}

INLINE void rank_ids(radius_params params, const leaf_walk *walk, const cell *pivot, decoded_points *restrict decoded) {
    for (int i = 0; i < decoded->count; i++) {
        const cell *id = ref_id(ref_at(walk, decoded->places[i]), params.shape.width);
        decoded->id_ranks[i] = rank_of_id(params.format->schema, id, pivot);
    }
}

/* Appends the picks of one member. */
INLINE void pick_decoded(radius_params params, const decoded_points *decoded, const query_group *group, int member,
                         pick_list *restrict list) {
    const cell *ids = params.batch->ids != NULL ? params.batch->ids + group->first : NULL;
    int dims = MIN(params.shape.dims, GROUP_DIMS), count = list->count;
    int32_t least_rank = ids != NULL ? least_greater_rank(rank_of_id(params.format->schema, ids + member, ids)) : 0;
    floats from[GROUP_DIMS];
    for (int axis = 0; axis < dims; axis++)
        from[axis] = floats_all((float)(group->members[member].key[axis] - group->low[axis]));
    for (int at = 0; at < decoded->count; at += FLOATS) {
        floats sum = floats_all(0);
        for (int axis = 0; axis < dims; axis++)
            sum = add_side(params.shape.norm, sum, *(const floats *)(decoded->axes[axis] + at) - from[axis]);
        uint32_t lanes = floats_at_most(sum, floats_all(decoded->cap)) & low_bits(MIN(decoded->count - at, FLOATS));
        if (ids != NULL) lanes &= ints_at_most(ints_all(least_rank), *(const ints *)(decoded->id_ranks + at));
        ints_compress(list->picks + count, *(const ints *)(decoded->places + at) + member * MOST_PLACES, lanes);
        count += __builtin_popcount(lanes);
    }
    params.batch->counts[group->first + member] = (uint32_t)(count - list->count);
    list->count = count;
}

/* Whether one list holds all the leaves near the group, so that it can be searched together. */
INLINE bool walk_for_group(radius_params params, const query_group *group, leaf_walk *walk) {
    int dims = params.shape.dims;
    if (dims > GROUP_DIMS || group->count == 1 || !key_is_ordinary(dims, group->low) ||
        !key_is_ordinary(dims, group->high))
        return false;
    walk_start(params, walk);
    walk_on(params, walk, group->low, group->high);
    return walk->node_count == 0 && !walk->failed;
}

INLINE znear_status search_together(radius_params params, const query_group *group, const leaf_walk *walk) {
    decoded_points decoded;
    decode_leaves(params, group, walk, &decoded);
    if (params.batch->ids != NULL) rank_ids(params, walk, params.batch->ids + group->first, &decoded);
    for (int member = 0; member < group->count;) {
        pick_list list;
        for (list.count = 0; member < group->count && list.count <= MOST_PLACES; member++)
            pick_decoded(params, &decoded, group, member, &list);
        TRY(measure_picks(params, walk, &list, group->first, group->members));
    }
    TRY(sort_last_hits(params, group->first, group->count));
    return search_should_stop(params.search, (uint32_t)group->count) ? FAIL_STOPPED() : ZNEAR_OK;
}

/* ---- A batch ---- */

INLINE znear_status search_all(kernel_shape shape, search *search, const block_tree *blocks, const radius_batch *batch,
                               size_t *next) {
    const space *space = blocks->format->space;
    radius_params params = {
        .shape = shape,
        .search = search,
        .format = blocks->format,
        .root = blocks->root,
        .batch = batch,
        .filter = filter_is_empty(&search->filter) ? NULL : &search->filter,
        .gap = space_outer_gap(space, batch->radius) + 0x1p-60,
        .cap = cap_of(shape.norm, space, batch->radius),
    };
    if (params.cap >= NO_RADIUS) return ZNEAR_OK;
    query_group group;
    leaf_walk walk;
    while (*next < batch->count) {
        form_group(params, *next, &group);
        if (walk_for_group(params, &group, &walk)) {
            TRY(search_together(params, &group, &walk));
            *next += group.count;
            continue;
        }
        for (int i = 0; i < group.count; i++, ++*next) {
            TRY(search_alone(params, *next, &group.members[i], &walk));
            if (UNLIKELY(walk.failed)) return ZNEAR_OK;
        }
    }
    return ZNEAR_OK;
}

#define DEFINE_WITHIN(name)                                                                                            \
    __attribute__((noinline)) static znear_status within_##name(search *search, const block_tree *blocks,              \
                                                                const radius_batch *batch, size_t *next) {             \
        return search_all(SHAPE_##name(blocks->format->space), search, blocks, batch, next);                           \
    }

DEFINE_WITHIN(geo)
DEFINE_WITHIN(plane)
DEFINE_WITHIN(solid)
DEFINE_WITHIN(euclidean)
DEFINE_WITHIN(any)

static znear_status within(search *search, const block_tree *blocks, const radius_batch *batch, size_t *next) {
#define CALL(name) return within_##name(search, blocks, batch, next)
    WITH_SHAPE(blocks->format->space, CALL);
#undef CALL
}

const radius_kernels PER_ISA(radius_kernel_table) = {within};
