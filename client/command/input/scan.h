/* The one pass over a file. It finds every error before a row is sent, settles what each column is, and keeps the good
 * rows, so nothing is read or unzipped twice and the file cannot change under a load. */
#pragma once

#include "base/spool.h"
#include "input/field_type.h"
#include "input/key_columns.h"
#include "input/total_row.h"

typedef enum purpose {
    FOR_POINTS,  /* only the coordinates are read */
    FOR_JOINING, /* every other column is a field, under its own name */
    FOR_LOADING,
} purpose;

typedef struct scan_request {
    table_options file;
    destination destination;
    purpose purpose;
    void (*skip)(const char *error, size_t count); /* called for each bad row; if NULL, the first fails the scan */
} scan_request;

typedef struct file_scan {
    input_table table;
    point_plan points;
    size_t id_column, expiry_column; /* or NO_COLUMN */
    bool text_ids;
    bool quotes_mean_text; /* the file quotes no number that it need not, so "12" and "" are text */
    field_plan *fields;
    size_t field_count;

    size_t rows, skipped;
    size_t expired;     /* rows whose expiry has already passed */
    size_t integer_ids; /* rows whose id is an integer */
    sample_cell first_text_id;
    total_watch total;
    size_t unused_columns;    /* columns left out: unnamed, and too many to be fields */
    bool error_is_in_one_row; /* so --skip-bad would get past it */
    spool staged;
} file_scan;

/* On failure table.error says why. Release the scan either way. */
bool scan_file(file_scan *scan, const scan_request *request);
void file_scan_release(file_scan *scan);
