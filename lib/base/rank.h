/* Ordering rows by a number. */
#pragma once

#include "base/base.h"

typedef struct ranked {
    double key;
    uint32_t row;
} ranked;

/* Puts the nth least in its place, with none greater before it and none less after it. */
void rank_select(ranked *items, size_t count, size_t nth);

void rank_sort(ranked *items, size_t count);

/* The key that a `share` of the items lie below. Reorders them. */
INLINE double rank_quantile(ranked *items, size_t count, double share) {
    size_t nth = (size_t)(share * (double)(count - 1) + 0.5);
    rank_select(items, count, nth);
    return items[nth].key;
}

/* Moves the items with keys below `cut` to the front, and returns their number. */
size_t rank_partition(ranked *items, size_t count, double cut);
