/* Marks: which rows have been deleted from a run of pages that can never change. */
#pragma once

#include "base/shelf.h"
#include "records/page.h"

enum { MARKED_PAGES = 128 };

typedef struct mark_block {
    object object;
    slot_set slots[MARKED_PAGES];
} mark_block;

typedef struct marks {
    const page *first;
    size_t stride; /* in bytes, from page to page */
    shelf *blocks;
} marks;

INLINE size_t marks_page_number(const marks *marks, const page *page) {
    return (size_t)((const char *)page - (const char *)marks->first) / marks->stride;
}

INLINE slot_set marks_in_page(const marks *marks, const page *page) {
    size_t number = marks_page_number(marks, page);
    const mark_block *block = shelf_get(marks->blocks, number / MARKED_PAGES);
    return block != NULL ? block->slots[number % MARKED_PAGES] : 0;
}

/* Draws on a reservation of shelf_cost(sizeof(mark_block)). */
INLINE void marks_add(marks *marks, heap *heap, point_ref ref) {
    size_t number = marks_page_number(marks, ref_page(ref));
    mark_block *block = shelf_own(heap, &marks->blocks, number / MARKED_PAGES, sizeof *block);
    block->slots[number % MARKED_PAGES] |= 1U << ref_slot(ref);
}
