/* Cuts the lines of a text table into cells. */
#pragma once

#include <csv.h>

#include "input/table.h"

typedef struct splitter {
    input_source *source;
    char separator;      /* a space stands for any run of spaces and tabs */
    bool knows_comments; /* a line that starts with # or // loses that, and is marked as a comment */
    bool ignores_quotes;
    size_t width; /* the cells that a whole row has at least; 0 if that is not known yet */

    bool has_quoted_cell;
    size_t suspect_line; /* the first where quotes joined lines that look like whole rows; or 0 */

    /* The latest row. */
    cell *cells;
    size_t count, used; /* with and without the empty cells at its end */
    size_t line;
    bool is_comment;
    bool has_tight_mark; /* no space follows the # or // */
    const char *problem; /* what is wrong with a bad row */
    size_t problem_column;

    /* For rows with quotes. */
    struct csv_parser parser;
    char *bytes; /* the text of the cells, end to end */
    size_t size, capacity;
    bool in_cell, in_quotes, row_ended;
} splitter;

/* The rows come from the table's source, and go to its cells. */
void splitter_start(splitter *splitter, input_table *table, char separator);
void splitter_release(splitter *splitter);

/* Passes over rows that have nothing in them. */
read_result splitter_read(splitter *splitter);
