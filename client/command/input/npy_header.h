/* The header of a .npy file: a Python dict with the type, order and shape of an array. */
#pragma once

#include "input/scalar.h"

/* One column of a row. */
typedef struct npy_item {
    scalar_type type; /* with the kind U or S for text, and then the size of a character */
    size_t offset, size;
    size_t column; /* in the table */
    bool is_mask;  /* it marks where that column is absent */
} npy_item;

typedef struct npy_header {
    npy_item *items;
    size_t item_count, item_capacity;
    size_t rows, row_size;
    bool by_columns;
} npy_header;

/* Adds the table's columns too. Free `items` even if this fails. */
bool npy_read_header(input_table *table, npy_header *header);
