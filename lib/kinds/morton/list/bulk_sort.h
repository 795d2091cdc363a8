/* Sorting the rows of a bulk load into the leaves that they will lie in. */
#pragma once

#include "kinds/kind.h"

enum {
    BULK_DIMS = 12,       /* the most dimensions that it takes */
    MOST_CELL_DEPTH = 96, /* no leaf lies deeper in the binary tree of cells */
};

/* The rows in Morton order, but for those of one leaf among themselves. Release it with znear_free(sorted.items). */
typedef struct sorted_rows {
    uint64_t *items;
    uint64_t row_mask; /* the bits of an item that are its row */
    /* At the first row of each leaf, its size. A row that is in no leaf has a 0: such are the few that the sort cannot
     * part from 32 others within its limits. */
    uint8_t *leaf_sizes;
} sorted_rows;

INLINE uint32_t sorted_row(const sorted_rows *sorted, size_t at) {
    return (uint32_t)(sorted->items[at] & sorted->row_mask);
}

/* There are from 2 to 2^31 points. */
znear_status bulk_sort(const space *space, const bulk_input *input, int threads, sorted_rows *out);
