#include "kinds/vectors/row_set.h"

znear_status row_set_reserve(row_set *set, size_t more) {
    if (set->count + more <= set->mask / 2) return ZNEAR_OK;
    row_set larger = {0};
    TRY(row_set_begin(&larger, set->count + more));
    const uint32_t *slots = set->memory.data;
    for (size_t at = 0; at <= set->mask; at++)
        if (slots[at] != 0) row_set_add(&larger, slots[at] - 1);
    znear_free(set->memory.data);
    *set = larger;
    return ZNEAR_OK;
}
