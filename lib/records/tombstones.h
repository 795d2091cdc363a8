/* Tombstones: which rows have been deleted from a run of pages that can never change. */
#pragma once

#include "base/cow_radix_array.h"
#include "records/page.h"

enum { TOMBSTONE_BLOCK_PAGES = 128 };

typedef struct tombstone_block {
    object object;
    slot_set slots[TOMBSTONE_BLOCK_PAGES];
} tombstone_block;

typedef struct tombstones {
    const page *first;
    size_t stride; /* in bytes, from page to page */
    cow_radix_array *blocks;
} tombstones;

INLINE size_t tombstones_page_number(const tombstones *tombstones, const page *page) {
    return (size_t)((const char *)page - (const char *)tombstones->first) / tombstones->stride;
}

INLINE slot_set tombstones_in_page(const tombstones *tombstones, const page *page) {
    size_t number = tombstones_page_number(tombstones, page);
    const tombstone_block *block = radix_array_get(tombstones->blocks, number / TOMBSTONE_BLOCK_PAGES);
    return block != NULL ? block->slots[number % TOMBSTONE_BLOCK_PAGES] : 0;
}

/* Draws on a reservation of radix_array_cost(sizeof(tombstone_block)). */
INLINE void tombstones_add(tombstones *tombstones, cow_arena *arena, point_ref ref) {
    size_t number = tombstones_page_number(tombstones, ref_page(ref));
    tombstone_block *block = radix_array_own(arena, &tombstones->blocks, number / TOMBSTONE_BLOCK_PAGES, sizeof *block);
    block->slots[number % TOMBSTONE_BLOCK_PAGES] |= 1U << ref_slot(ref);
}
