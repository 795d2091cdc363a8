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

INLINE float cap_of(norm norm, const space *space, double within) {
    return within < INFINITY ? as_bound(norm, space_outer_gap(space, within) * 1.0001 + 0x1p-60) : NO_RADIUS;
}

INLINE bool key_is_ordinary(int dims, const double *key) {
    bool ordinary = true;
    for (int axis = 0; axis < dims; axis++) ordinary &= fabs(key[axis]) <= ORDINARY_LIMIT;
    return ordinary;
}

/* ---- Nodes ---- */

/* Marks all entries done but the wanted ones. */
INLINE void keep_entries(entry_keys *entries, uint32_t wanted) {
    for (int v = 0; v < NODE_VECTORS; v++)
        entries->keys[v] =
            (ints)floats_keep((floats)entries->keys[v], wanted >> v * FLOATS, (floats)(INT32_MAX - (ints){0}));
}

/* Also sets *holding to the entries whose boxes hold the key. */
INLINE entry_keys measure_from(kernel_shape shape, bool from_zero, const filter *filter, const block *node,
                               const double *key, uint32_t *holding) {
    int dims = shape.dims;
    prefetch_bytes(links_of(node, dims), sizeof links_of(node, dims)->child);
    uint32_t wanted = low_bits(node->count), inside = 0;
    if (filter != NULL) wanted &= node_verdict(filter, node, dims).some;
    floats sums[NODE_VECTORS] = {0}, outside[NODE_VECTORS] = {0};
    for (int axis = 0; axis < dims; axis++) {
        floats x = floats_all((float)(from_zero ? key[axis] : key[axis] - block_origin(node)[axis]));
        const floats *lows = (const floats *)node_lows(node, dims, axis);
        const floats *highs = (const floats *)node_highs(node, dims, axis);
        for (int v = 0; v < NODE_VECTORS; v++) {
            floats side = floats_max(lows[v] - x, x - highs[v]);
            side = floats_max(side, floats_all(0));
            outside[v] = axis == 0 ? side : (floats)((ints)outside[v] | (ints)side);
            sums[v] = add_side(shape.norm, sums[v], side);
        }
    }
    for (int v = 0; v < NODE_VECTORS; v++) inside |= floats_at_most(outside[v], floats_all(0)) << v * FLOATS;
    *holding = inside & wanted;
    entry_keys entries;
    for (int v = 0; v < NODE_VECTORS; v++) entries.keys[v] = ((ints)sums[v] & -NODE_SIZE) | (ints_iota() + v * FLOATS);
    keep_entries(&entries, wanted);
    return entries;
}

/* With the origin known to be zero, the query's side of the sums need not wait for the node. */
INLINE entry_keys measure_entries(kernel_shape shape, const filter *filter, const block *node, const double *key,
                                  uint32_t *holding) {
    if (shape.dims <= 3 && node->from_zero) return measure_from(shape, true, filter, node, key, holding);
    return measure_from(shape, false, filter, node, key, holding);
}

INLINE uint32_t entries_within(const entry_keys *entries, floats search_radius) {
    uint32_t within = 0;
    for (int v = 0; v < NODE_VECTORS; v++)
        within |= floats_at_most((floats)entries->keys[v], search_radius) << v * FLOATS;
    return within;
}

INLINE void mark_done(entry_keys *entries, int entry) {
    for (int v = 0; v < NODE_VECTORS; v++) entries->keys[v] |= (ints_iota() + v * FLOATS == entry) & INT32_MAX;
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

INLINE leaf_gaps measure_codes(kernel_shape shape, const block *leaf, const double *key) {
    leaf_gaps found = {0};
    floats step = floats_all(leaf->step);
    for (int axis = 0; axis < shape.dims; axis++) {
        floats offset = floats_all((float)(block_origin(leaf)[axis] - key[axis]));
        const int16_t *codes = leaf_codes(leaf, shape.dims, axis);
        for (ptrdiff_t v = 0; v < LEAF_VECTORS; v++)
            found.gaps[v] =
                add_side(shape.norm, found.gaps[v], floats_muladd(floats_of_codes(codes + v * FLOATS), step, offset));
    }
    float axes = shape.norm == NORM_LINF ? 1 : (float)shape.dims;
    float error = shape.norm == NORM_L2 ? leaf->error * leaf->error * (axes * 1.1F / BOUND_SLACK) : leaf->error * axes;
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

/* Where the rows probably are, without waiting for the header to say. */
INLINE void prefetch_rows(kernel_shape shape, const block *leaf) {
    prefetch_bytes((const char *)leaf + leaf_front_bytes(shape), row_bytes(shape.width) * LEAF_SIZE * 5 / 8);
}

INLINE void prefetch_node(kernel_shape shape, const block *node) {
    prefetch(node);
    prefetch_bytes(node_lows(node, shape.dims, 0),
                   sizeof(float) * 2 * NODE_SIZE * shape.dims + sizeof(block *) * NODE_SIZE);
}
