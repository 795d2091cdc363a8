/* Bounds on the gaps from a query to a block's entries or points, a vector at a time. They come from floats and 16-bit
 * codes alone, so the bulk of the data stays out of the cache. Under NORM_L2 they are squared. */
#pragma once

#include "kernels/measure.h"
#include "kinds/morton/search/kernels.h"

enum { NODE_VECTORS = NODE_SIZE / FLOATS, LEAF_VECTORS = LEAF_SIZE / FLOATS };

/* Covers float rounding, and the cross term when an error is added to a gap before squaring. */
static const float BOUND_SLACK = 0x1p-12F;

/* Beyond any gap between ordinary keys, and below the bound of a point whose leaf has no codes. */
static const float NO_RADIUS = 0x1p108F;

/* Added to the gaps of points, since subnormals are slow. The error of any leaf is far greater. */
static const float LEAST_BOUND = 0x1p-124F;

/* An entry's key is the bits of its box's bound, with its number in the lowest four. The least key thus names the
 * nearest entry. Entries that are done with have the greatest key, which as a float is within no radius. */

typedef struct entry_keys {
    ints keys[NODE_VECTORS];
} entry_keys;

INLINE float as_bound(norm norm, double gap) {
    return (float)MIN(norm == NORM_L2 ? gap * gap : gap, NO_RADIUS);
}

INLINE floats add_side(norm norm, floats sum, floats side) {
    if (norm == NORM_L2) return floats_muladd(side, side, sum);
    if (norm == NORM_L1) return sum + floats_abs(side);
    return floats_max(sum, floats_abs(side));
}

/* For a query far outside the data, whose squared gaps floats could not tell apart. It is measured from the nearest
 * point of the data's box instead, which it lies `beyond` on each axis. The sum is then of
 * (side + beyond)^2 - beyond^2, which is the squared gap less a constant. */
INLINE floats add_far_side(floats sum, floats side, float beyond) {
    return floats_muladd(floats_abs(side), floats_abs(side) + 2 * beyond, sum);
}

INLINE float cap_of(norm norm, const space *space, double within) {
    return within < INFINITY ? as_bound(norm, space_outer_gap(space, within) * 1.0001 + 0x1p-60) : NO_RADIUS;
}

INLINE bool key_is_ordinary(int dims, const double *key) {
    bool ordinary = true;
    for (int axis = 0; axis < dims; axis++) ordinary &= fabs(key[axis]) <= ORDINARY_LIMIT;
    return ordinary;
}

#define FOUR_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__

/* One vector of up to 32 lanes: zero in the first `count` of those, and INT32_MAX in the rest. */
INLINE ints lanes_from(int count, int vector) {
    static const int32_t window[2 * LEAF_SIZE] ALIGNED = {[LEAF_SIZE] = FOUR_TIMES(FOUR_TIMES(INT32_MAX, INT32_MAX))};
    return ((const ints *)(window + LEAF_SIZE - count))[vector];
}

/* ---- Nodes ---- */

/* Marks all entries done but the wanted ones. */
INLINE void keep_entries(entry_keys *entries, uint32_t wanted) {
    for (int v = 0; v < NODE_VECTORS; v++)
        entries->keys[v] =
            (ints)floats_keep((floats)entries->keys[v], wanted >> v * FLOATS, (floats)(INT32_MAX - (ints){0}));
}

/* Also sets *holding to the entries whose boxes hold the key. See add_far_side() for `beyond`, which may be NULL. */
INLINE entry_keys measure_from(kernel_shape shape, bool from_zero, const block *node, const double *key,
                               const float *beyond, uint32_t *holding) {
    floats sums[NODE_VECTORS] = {0}, outside[NODE_VECTORS] = {0};
    for (int axis = 0; axis < shape.dims; axis++) {
        floats x = floats_all((float)(from_zero ? key[axis] : key[axis] - block_origin(node)[axis]));
        const floats *lows = (const floats *)node_lows(node, shape.dims, axis);
        const floats *highs = (const floats *)node_highs(node, shape.dims, axis);
        for (int v = 0; v < NODE_VECTORS; v++) {
            floats side = floats_min(floats_max(x, lows[v]), highs[v]) - x;
            outside[v] = axis == 0 ? side : (floats)((ints)outside[v] | (ints)side);
            sums[v] = beyond != NULL ? add_far_side(sums[v], side, beyond[axis]) : add_side(shape.norm, sums[v], side);
        }
    }
    uint32_t inside = 0;
    entry_keys entries;
    for (int v = 0; v < NODE_VECTORS; v++) {
        inside |= floats_equal(outside[v], floats_all(0)) << v * FLOATS;
        entries.keys[v] = ((ints)sums[v] & -NODE_SIZE) | (ints_iota() + v * FLOATS) | lanes_from(node->count, v);
    }
    *holding = inside & low_bits(node->count);
    return entries;
}

/* With the origin known to be zero, the query's side of the sums need not wait for the node. */
INLINE entry_keys measure_entries(kernel_shape shape, const filter *filter, const block *node, const double *key,
                                  uint32_t *holding) {
    prefetch_bytes(links_of(node, shape.dims), sizeof links_of(node, shape.dims)->child);
    uint32_t wanted = filter != NULL ? node_verdict(filter, node, shape.dims).some : 0;
    entry_keys entries = shape.dims <= 3 && node->from_zero ? measure_from(shape, true, node, key, NULL, holding)
                                                            : measure_from(shape, false, node, key, NULL, holding);
    if (filter == NULL) return entries;
    *holding &= wanted;
    keep_entries(&entries, wanted);
    return entries;
}

INLINE uint32_t entries_within(const entry_keys *entries, floats search_radius) {
    uint32_t within = 0;
    for (int v = 0; v < NODE_VECTORS; v++)
        within |= floats_at_most((floats)entries->keys[v], search_radius) << v * FLOATS;
    return within;
}

INLINE void mark_done(entry_keys *entries, int entry) {
    static const int32_t window[2 * NODE_SIZE] ALIGNED = {[NODE_SIZE] = INT32_MAX};
    for (int v = 0; v < NODE_VECTORS; v++) entries->keys[v] |= ((const ints *)(window + NODE_SIZE - entry))[v];
}

/* Returns the nearest entry, and marks it done. */
INLINE int take_nearest(entry_keys *entries) {
    ints least = entries->keys[0];
    for (int v = 1; v < NODE_VECTORS; v++) least = ints_min(least, entries->keys[v]);
    least = ints_least(least);
    for (int v = 0; v < NODE_VECTORS; v++) entries->keys[v] |= (entries->keys[v] == least) & INT32_MAX;
    return least[0] & (NODE_SIZE - 1);
}

INLINE int take_nearest_among(entry_keys *entries, uint32_t wanted) {
    entry_keys some = *entries;
    keep_entries(&some, wanted);
    int entry = take_nearest(&some);
    mark_done(entries, entry);
    return entry;
}

/* ---- Leaves ---- */

typedef struct leaf_gaps {
    floats gaps[LEAF_VECTORS];
    float error;
} leaf_gaps;

/* See add_far_side() for `beyond`, which may be NULL. */
INLINE leaf_gaps measure_codes(kernel_shape shape, const block *leaf, const double *key, const float *beyond) {
    leaf_gaps found;
    floats step = floats_all(leaf->step);
    float axes = shape.norm == NORM_LINF ? 1 : (float)shape.dims;
    float error = shape.norm == NORM_L2 ? leaf->error * leaf->error * (axes * 1.1F / BOUND_SLACK) : leaf->error * axes;
    for (int v = 0; v < LEAF_VECTORS; v++) found.gaps[v] = floats_all(LEAST_BOUND);
    for (int axis = 0; axis < shape.dims; axis++) {
        floats offset = floats_all((float)(block_origin(leaf)[axis] - key[axis]));
        const int16_t *codes = leaf_codes(leaf, shape.dims, axis);
        for (ptrdiff_t v = 0; v < LEAF_VECTORS; v++) {
            floats side = floats_muladd(floats_of_codes(codes + v * FLOATS), step, offset);
            found.gaps[v] = beyond != NULL ? add_far_side(found.gaps[v], side, beyond[axis])
                                           : add_side(shape.norm, found.gaps[v], side);
        }
        /* The second term takes in the points whose distances round alike, and so go by id. */
        if (beyond != NULL) error += beyond[axis] * (2.1F * leaf->error + 0x1p-48F * beyond[axis]);
    }
    found.error = MIN(error, 0x1p120F);
    return found;
}

INLINE floats lower_bounds(const leaf_gaps *leaf, int vector) {
    return floats_muladd(leaf->gaps[vector], floats_all(1 - BOUND_SLACK), floats_all(-leaf->error));
}

INLINE floats upper_bounds(const leaf_gaps *leaf, int vector) {
    return floats_muladd(leaf->gaps[vector], floats_all(1 + BOUND_SLACK), floats_all(leaf->error));
}

/* ---- Fetching ahead ---- */

/* The header and the codes, at most. */
INLINE size_t leaf_front_bytes(kernel_shape shape) {
    return round_up(leaf_columns_offset(shape.dims, LEAF_SIZE), CACHE_LINE);
}

INLINE void prefetch_leaf(kernel_shape shape, const block *wanted) {
    prefetch_bytes(wanted, leaf_front_bytes(shape));
}

/* Where the rows probably are, without waiting for the header to say. Few will be read, so they are fetched as data to
 * use once, which pushes no codes out of the shared cache. */
INLINE void prefetch_rows(kernel_shape shape, const block *leaf) {
    uintptr_t rows = (uintptr_t)leaf + leaf_front_bytes(shape);
    for (size_t at = 0; at < row_bytes(shape.width) * LEAF_SIZE * 7 / 8; at += CACHE_LINE)
        __builtin_prefetch((const void *)(rows + at), 0, 0); // NOLINT(performance-no-int-to-ptr)
}

INLINE void prefetch_node(kernel_shape shape, const block *node) {
    prefetch(node);
    prefetch_bytes(node_lows(node, shape.dims, 0),
                   sizeof(float) * 2 * NODE_SIZE * shape.dims + sizeof(block *) * NODE_SIZE);
}
