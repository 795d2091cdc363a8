/* The engine's results as JSON, in each layout. */
#pragma once

#include "http/json/json_sink.h"

typedef struct row_set {
    const znear_results *results;
    row_shape shape;
    size_t most_bytes; /* printing stops once the output is larger; every row repeats the names of its fields */
} row_set;

void print_id_at(bytes *out, znear_ids ids, size_t at);

/* These print the members of an object. */
void print_row(bytes *out, const row_set *rows, size_t row);
void print_search(bytes *out, const row_set *rows, form form);
void print_totals(bytes *out, const row_set *rows, form form);

/* An object a line, and after the last rows a line that says that they were the last. Adds to answer->rows. */
void print_lines(bytes *out, const row_set *rows, bool more, json_answer *answer);
