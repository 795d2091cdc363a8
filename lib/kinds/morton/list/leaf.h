/* Making a leaf, and keeping its box and codes. The caller owns the leaf. */
#pragma once

#include "base/double_pair.h"
#include "kinds/morton/list/block.h"
#include "records/column_draft.h"

/* The bytes of a leaf with these columns and room for so many points. */
size_t leaf_bytes(const list_format *format, column_sizes columns, int room);

/* Starts an empty leaf in memory that has room for its codes before `page_offset`. */
void leaf_init(const list_format *format, block *leaf, int room, size_t page_offset);

/* A leaf with no points yet, the drafted columns, and room for at least `room`. */
block *leaf_new(const list_format *format, cow_arena *arena, int owner, const column_draft *columns, int room);

/* The same leaf, with room for at least `room` points and, unless that is NULL, for the values of `incoming`. */
block *leaf_copy(const list_format *format, cow_arena *arena, const block *leaf, int room, const record *incoming);

/* After its bytes have been copied to another place. */
INLINE void leaf_note_moved(block *leaf, int dims) {
    header_of(leaf_page(leaf))->address = (uintptr_t)leaf + leaf_columns_offset(dims, leaf->room);
}

/* The leaf of a point that is in a skip list. */
INLINE block *ref_leaf(point_ref ref, int dims) {
    const page *page = ref_page(ref);
    return (block *)((char *)page_columns(page) - leaf_columns_offset(dims, (int)header_of(page)->room));
}

/* The keys of a leaf's points, by slot. They may hold -0.0. */
typedef struct key_array {
    const double *first;
    ptrdiff_t stride;
} key_array;

/* The rows themselves if points are their own keys, or else made in `room`. */
INLINE key_array leaf_keys(const list_format *format, const block *leaf, double *room) {
    int width = format->schema->width;
    const double *rows = page_point(leaf_page(leaf), width, 0);
    if (space_keys_are_points(format->space)) return (key_array){rows, width + 1};
    space_keys(format->space, rows, width + 1, leaf->count, room);
    return (key_array){room, format->dims};
}

/* Makes the box, the origin, the codes and `least` afresh. */
void leaf_fit_keys(const list_format *format, block *leaf, key_array keys);
void leaf_fit(const list_format *format, block *leaf);

void leaf_find_least(const list_format *format, block *leaf);

/* Sets a slot's codes at `axis` and the next, to the nearest whole numbers. */
INLINE void set_code_pair(int dims, int16_t *codes, ptrdiff_t room, int axis, double_pair exact) {
    long_pair rounded = (long_pair)(exact + 0x1.8p52); /* That leaves the whole number in the lowest bits. */
    codes[axis * room] = (int16_t)rounded[0];
    if (axis + 1 < dims) codes[(axis + 1) * room] = (int16_t)rounded[1];
}

/* A bit for each axis. */
typedef uint64_t axis_set;

INLINE axis_set all_axes(int dims) {
    return UINT64_MAX >> (MAX_DIMS - dims);
}

/* The axes on which a key lies outside a block's box. */
INLINE axis_set axes_outside(int dims, const block *holder, const double *key) {
    axis_set axes = 0;
    for (int axis = 0; axis < dims; axis += 2) {
        double_pair some = pair_at(key, axis, dims);
        axes |= (axis_set)pair_bits((long_pair)(some < pair_at(block_low(holder, dims), axis, dims)) |
                                    (long_pair)(some > pair_at(block_high(holder, dims), axis, dims)))
                << axis;
    }
    return axes;
}

/* Follows the writing of a row below the count. Returns the axes on which the box changed. */
INLINE axis_set leaf_set_key(int dims, const list_format *format, block *leaf, int slot, const double *key) {
    double per_step = 1.0F / leaf->step;
    int16_t *codes = leaf_codes(leaf, dims, 0) + slot;
    long_pair in_range = {-1, -1};
    for (int axis = 0; axis < dims; axis += 2) {
        double_pair exact = (pair_at(key, axis, dims) - pair_at(block_origin(leaf), axis, dims)) * per_step;
        in_range &= (long_pair)(pair_abs(exact) < INT16_MAX);
        set_code_pair(dims, codes, leaf->room, axis, exact);
    }
    if (UNLIKELY(pair_bits(in_range) != 3)) {
        leaf_fit(format, leaf);
        return all_axes(dims);
    }
    axis_set grown = axes_outside(dims, leaf, key);
    if (grown != 0) box_include(leaf, dims, key, key);
    return grown;
}
