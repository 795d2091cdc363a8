/* Overlays: newer columns for some of a run of pages that can never change.
 *
 * A page whose values have been updated has a stand-in here: a header and all its columns, with no rows. From then on
 * only older snapshots may read the page's own columns, so every read of a value goes through overlay_page(). */
#pragma once

#include "base/cow_radix_array.h"
#include "records/record.h"

enum { OVERLAY_BLOCK_PAGES = 64 };

typedef struct overlay_block {
    object object;
    page_header headers[OVERLAY_BLOCK_PAGES]; /* zeros for a page with no stand-in */
} overlay_block;

typedef struct overlay {
    const page *first;
    size_t stride; /* in bytes, from page to page */
    size_t page_count;
    cow_radix_array *blocks;
} overlay;

INLINE size_t overlay_page_number(const overlay *overlay, const page *page) {
    return ((uintptr_t)page - (uintptr_t)overlay->first) / overlay->stride;
}

/* Where the columns of any page are now; the result may have no rows. `overlay` may be NULL. */
INLINE const page *overlay_page(const overlay *overlay, const page *original) {
    if (!UNLIKELY(overlay != NULL && overlay->blocks != NULL)) return original;
    size_t number = overlay_page_number(overlay, original);
    if (number >= overlay->page_count) return original;
    const overlay_block *block = radix_array_get(overlay->blocks, number / OVERLAY_BLOCK_PAGES);
    if (block == NULL) return original;
    const page_header *header = &block->headers[number % OVERLAY_BLOCK_PAGES];
    return header->address != 0 ? (const page *)(header + 1) : original;
}

/* The same for a point, or NULL for NULL. The result is good for reading values, and not coordinates or the id. */
INLINE point_ref overlay_values(const overlay *overlay, point_ref point) {
    return UNLIKELY(overlay->blocks != NULL) ? ref_of(overlay_page(overlay, ref_page(point)), ref_slot(point)) : point;
}

/* Gives a point of the run the values of a whole record. Draws on overlay_cost(). */
void overlay_set(overlay *overlay, cow_arena *arena, point_ref point, const record *whole);

/* A reservation of fixed objects. */
size_t overlay_cost(int column_count);
