/* Making a leaf, and keeping its box and codes. The caller owns the leaf. */
#pragma once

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

/* The keys of all its points, one after another. */
void leaf_keys(const list_format *format, const block *leaf, double *keys);

/* Makes the box, the origin, the codes and `least` afresh, from leaf_keys(). */
void leaf_fit_keys(const list_format *format, block *leaf, const double *keys);
void leaf_fit(const list_format *format, block *leaf);

void leaf_find_least(const list_format *format, block *leaf);

/* To the nearest; adding and taking away this constant drops the fraction. */
INLINE int16_t round_code(double code) {
    return (int16_t)((code + 0x1.8p52) - 0x1.8p52);
}

/* Follows the writing of a row below the count. Returns whether the box changed. */
INLINE bool leaf_set_key(int dims, const list_format *format, block *leaf, int slot, const double *key) {
    double per_step = 1.0F / leaf->step;
    for (int axis = 0; axis < dims; axis++) {
        double code = (key[axis] - block_origin(leaf)[axis]) * per_step;
        if (UNLIKELY(!(fabs(code) < INT16_MAX))) {
            leaf_fit(format, leaf);
            return true;
        }
        leaf_codes(leaf, dims, axis)[slot] = round_code(code);
    }
    if (box_holds(leaf, dims, key, key)) return false;
    box_include(leaf, dims, key, key);
    return true;
}
