/* Radius search. A walk lists the leaves near a query, their codes pick the candidates, and those are measured exactly.
 *
 * Queries that follow each other and lie close together form a group, which shares one walk. The points near the
 * group's box are decoded once, into dense arrays of floats, and each query then scans those without a branch. */
#include "kinds/morton/radius/kernels.h"

#include "kernels/sort_distinct.h"
#include "kinds/morton/search/bounds.h"

enum { GROUP_QUERIES = 32, GROUP_DIMS = 3, LISTED_LEAVES = 128, MOST_PLACES = LISTED_LEAVES * LEAF_SIZE + FLOATS };

/* A group's box is at most this many radii wide. */
static const double GROUP_WIDTH = 5;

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

/* ---- Listing the leaves near a box ---- */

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

/* ---- From candidates to hits ---- */

/* Each place is LEAF_SIZE times an index into the walk's leaves, plus a slot. */
typedef struct picks {
    int32_t places[MOST_PLACES];
    int count;
} picks;

INLINE ints places_in(int leaf, int vector) {
    return ints_iota() + (leaf * LEAF_SIZE + vector * FLOATS);
}

/* Lists the points of up to a page's worth of picks from `first` on, less those that the query's own id rules out. */
INLINE int resolve_picks(radius_params params, const leaf_walk *walk, const picks *picked, int first, size_t query,
                         point_ref *refs) {
    const cell *own_id = params.batch->ids != NULL ? params.batch->ids + query : NULL;
    int count = 0;
    for (int i = first, end = MIN(first + PAGE_SLOTS, picked->count); i < end; i++) {
        uint32_t place = (uint32_t)picked->places[i];
        point_ref ref = refs[count] = leaf_ref(walk->leaves[place / LEAF_SIZE], (int)(place % LEAF_SIZE));
        count += own_id == NULL || id_compare(params.format->schema, ref_id(ref, params.shape.width), own_id) > 0;
    }
    return count;
}

INLINE znear_status measure_picks(radius_params params, const leaf_walk *walk, const picks *picked, size_t query,
                                  const probe *from) {
    hit_list *found = params.batch->found;
    TRY(hit_list_reserve(found, (size_t)picked->count));
    hit *end = hit_list_at(found, found->count);
    double radius = params.batch->radius;
    for (int first = 0; first < picked->count; first += PAGE_SLOTS) {
        point_ref refs[PAGE_SLOTS];
        const double *points[PAGE_SLOTS];
        double distances[PAGE_SLOTS];
        int count = resolve_picks(params, walk, picked, first, query, refs);
        for (int i = 0; i < count; i++) points[i] = ref_point(refs[i], params.shape.width);
        measure(params.shape.metric, params.shape.width, params.format->space->p, from, points, count, distances);
        for (int i = 0; i < count; i++) {
            *end = (hit){distances[i], refs[i]};
            end += distances[i] <= radius;
        }
    }
    found->count = (size_t)(end - hit_list_at(found, 0));
    return found->count <= params.batch->most_hits ? ZNEAR_OK : FAIL_TOO_MANY_HITS();
}

static znear_status sort_found(hit_list *found, const schema *schema, size_t first) {
    size_t count = found->count - first;
    if (count > PAGE_SLOTS) return hit_list_sort(found, schema, first);
    hit *hits = hit_list_at(found, first), sorted[PAGE_SLOTS];
    double distances[PAGE_SLOTS] = {0};
    for (size_t i = 0; i < count; i++) distances[i] = hits[i].distance;
    if (!sort_distinct(PAGE_SLOTS, hits, distances, (int)count, sorted)) return hit_list_sort(found, schema, first);
    memcpy(hits, sorted, count * sizeof *hits);
    return ZNEAR_OK;
}

/* The query's hits start at `first`. */
INLINE znear_status finish_query(radius_params params, size_t query, size_t first) {
    const radius_batch *batch = params.batch;
    batch->counts[query] = (uint32_t)(batch->found->count - first);
    bool needs_sorting = batch->ids == NULL && batch->counts[query] > 1;
    return needs_sorting ? sort_found(batch->found, params.format->schema, first) : ZNEAR_OK;
}

/* ---- One query ---- */

INLINE void pick_by_codes(radius_params params, const leaf_walk *walk, const double *key, picks *picked) {
    int count = 0;
    for (int which = 0; which < walk->leaf_count; which++) {
        leaf_gaps gaps = measure_codes(params.shape, walk->leaves[which], key);
        slot_set near = 0;
        for (int v = 0; v < LEAF_VECTORS; v++)
            near |= floats_at_most(lower_bounds(&gaps, v), floats_all(params.cap)) << v * FLOATS;
        near = matching_slots(params, walk->leaves[which], near);
        for (int v = 0; v < LEAF_VECTORS; v++) {
            uint32_t lanes = near >> v * FLOATS & low_bits(FLOATS);
            ints_compress(picked->places + count, places_in(which, v), lanes);
            count += __builtin_popcount(lanes);
        }
    }
    picked->count = count;
}

/* If the walk fails, the query has no hits in the list. */
INLINE znear_status search_alone(radius_params params, size_t query, const probe *from, leaf_walk *walk) {
    size_t first = params.batch->found->count;
    walk_start(params, walk);
    walk->failed = !key_is_ordinary(params.shape.dims, from->key);
    while (walk->node_count > 0 && !walk->failed) {
        picks picked;
        walk_on(params, walk, from->key, from->key);
        pick_by_codes(params, walk, from->key, &picked);
        TRY(measure_picks(params, walk, &picked, query, from));
        if (search_should_stop(params.search, 0)) return FAIL_STOPPED();
    }
    if (walk->failed) params.batch->found->count = first;
    return finish_query(params, query, first);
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
    float axes[GROUP_DIMS][MOST_PLACES];
    int32_t places[MOST_PLACES];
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

INLINE void pick_decoded(radius_params params, const decoded_points *decoded, const query_group *group,
                         const double *key, picks *restrict picked) {
    int dims = MIN(params.shape.dims, GROUP_DIMS), count = 0;
    floats from[GROUP_DIMS];
    for (int axis = 0; axis < dims; axis++) from[axis] = floats_all((float)(key[axis] - group->low[axis]));
    for (int at = 0; at < decoded->count; at += FLOATS) {
        floats sum = floats_all(0);
        for (int axis = 0; axis < dims; axis++)
            sum = add_side(params.shape.norm, sum, *(const floats *)(decoded->axes[axis] + at) - from[axis]);
        uint32_t lanes = floats_at_most(sum, floats_all(decoded->cap)) & low_bits(MIN(decoded->count - at, FLOATS));
        ints_compress(picked->places + count, *(const ints *)(decoded->places + at), lanes);
        count += __builtin_popcount(lanes);
    }
    picked->count = count;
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
    for (int i = 0; i < group->count; i++) {
        picks picked;
        size_t first = params.batch->found->count;
        pick_decoded(params, &decoded, group, group->members[i].key, &picked);
        TRY(measure_picks(params, walk, &picked, group->first + i, &group->members[i]));
        TRY(finish_query(params, group->first + i, first));
    }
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
