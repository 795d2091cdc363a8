#include "records/overlay.h"

#include "records/column_draft.h"

void overlay_set(overlay *overlay, cow_arena *arena, point_ref point, const record *whole) {
    size_t number = overlay_page_number(overlay, ref_page(point));
    assert(number < overlay->page_count);
    overlay_block *block = radix_array_own(arena, &overlay->blocks, number / OVERLAY_BLOCK_PAGES, sizeof *block);
    page_header *header = &block->headers[number % OVERLAY_BLOCK_PAGES];
    if (header->address == 0) *header = *header_of(ref_page(point)); /* The stand-in takes over the columns. */
    page_replace_values((page *)(header + 1), arena, PAGE_SLOTS, ref_slot(point), whole);
}

size_t overlay_cost(int column_count) {
    return radix_array_cost(sizeof(overlay_block)) + page_columns_cost(column_count);
}
