/* Finds the ids that a file has twice, since the later row would silently replace the earlier. */
#pragma once

#include "input/table.h"

/* Starts as {0}. */
typedef struct seen_ids {
    struct seen_id *entries;
    size_t count, capacity;
    uint32_t *slots; /* a hash table of entry numbers, from 1; not built while the ids rise, as none can repeat */
    size_t slot_count;
    uint64_t seed;
} seen_ids;

/* `id` is a CELL_UINT or a CELL_TEXT. Returns false, with the place of the first, if it was added before. */
bool seen_ids_add(seen_ids *seen_ids, const cell *id, size_t place, size_t *first_place);

void seen_ids_release(seen_ids *seen_ids);
