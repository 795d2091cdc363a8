/* A small hash set of rows. */
#pragma once

#include "base/base.h"

/* Starts as {0}; free its memory's data. */
typedef struct row_set {
    buffer memory; /* slots, each a row plus 1, or 0 */
    size_t count, mask;
} row_set;

/* Empties it, and makes room for so many rows. */
INLINE znear_status row_set_begin(row_set *set, size_t room) {
    set->count = 0;
    set->mask = SIZE_MAX >> __builtin_clzl(3 * room + 1);
    TRY(buffer_reserve(&set->memory, set->mask + 1, sizeof(uint32_t)));
    ASSUME(set->memory.data != NULL);
    memset(set->memory.data, 0, (set->mask + 1) * sizeof(uint32_t));
    return ZNEAR_OK;
}

/* Makes room for so many more. */
znear_status row_set_reserve(row_set *set, size_t more);

/* Whether the row is new. There must be room for it. */
INLINE bool row_set_add(row_set *set, uint32_t row) {
    uint32_t *slots = set->memory.data;
    size_t at = (row * UINT64_C(0x9e3779b97f4a7c15) >> 32) & set->mask;
    while (UNLIKELY((slots[at] != 0) & (slots[at] != row + 1))) at = (at + 1) & set->mask;
    bool is_new = slots[at] == 0;
    slots[at] = row + 1;
    set->count += is_new;
    return is_new;
}
