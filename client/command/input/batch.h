/* The rows that a scan kept, a run at a time, as the columns that the client sends. */
#pragma once

#include "input/scan.h"

typedef struct row_batch {
    znear_client_change rows; /* the points, and what the file has of ids, fields and expiry */
    uint32_t *numbers;        /* each row's number in the file, from 0 */
    size_t last_place;        /* the line or row number in the file of the batch's last row */

    const file_scan *scan;
    float *floats; /* room for the points, which are sent from here if they are all floats */
    size_t capacity, most_bytes;
    char **digits; /* for each field and then the id: room for numbers that became text */
} row_batch;

/* Holds at least one row, and stops at about `most_bytes`. */
row_batch batch_new(const file_scan *scan, size_t most_rows, size_t most_bytes);
void batch_release(row_batch *batch);

/* Fills the batch with the staged rows from *offset, which starts at 0, and advances that. False if none are left. */
bool batch_fill(row_batch *batch, size_t *offset);
