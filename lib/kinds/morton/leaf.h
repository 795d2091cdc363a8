/* Changes within one leaf, which the caller owns. */
#pragma once

#include "kinds/morton/list.h"

INLINE point_ref leaf_ref(const list_format *format, const block *leaf, int slot) {
    return ref_of(leaf_page(leaf, format->dims), slot);
}

INLINE cell leaf_id(const list_format *format, const block *leaf, int slot) {
    return *page_id(leaf_page(leaf, format->dims), format->schema->width, slot);
}

void leaf_init(const list_format *format, block *leaf);

/* The keys of all its points, one after another. */
void leaf_keys(const list_format *format, const block *leaf, double *keys);

/* Makes the box, origin and codes afresh from leaf_keys(). */
void leaf_fit_keys(const list_format *format, block *leaf, const double *keys);
void leaf_fit(const list_format *format, block *leaf);

/* Fills a slot below the count. Returns whether the box changed. */
bool leaf_write(const list_format *format, block *leaf, int slot, const record *record, const double *key);

/* Fills the slot with the last point. Leaves the box as it was. */
void leaf_erase(const list_format *format, block *leaf, int slot);

/* From its codes alone: false if the leaf's box surely does not rest on the point. */
INLINE bool leaf_may_rest_on(const list_format *format, const block *leaf, int slot) {
    int dims = format->dims;
    bool inside = leaf->step > 0;
    for (int axis = 0; axis < dims; axis++) {
        double offset = (double)leaf->step * leaf_codes(leaf, dims, axis)[slot], origin = block_origin(leaf)[axis];
        inside &= (offset - leaf->error > block_low(leaf, dims)[axis] - origin) &
                  (offset + leaf->error < block_high(leaf, dims)[axis] - origin);
    }
    return !inside;
}
