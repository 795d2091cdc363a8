/* Finds how a text table is laid out, from its first rows. */
#pragma once

#include "input/formats/delimited_splitter.h"

typedef struct layout {
    char separator;
    size_t header_line; /* of the row that names the coordinates; 0 if none does */
    bool is_comment;    /* that row starts with # or // */
    size_t row_width;   /* if the rows are not as wide as that comment, how wide they are; otherwise 0 */
} layout;

/* Leaves the source where it was, or past a line like sep=; that names the separator. */
layout find_layout(input_table *table, char known_separator);

/* Without these options every column of a table with no header is a coordinate. */
static inline bool may_have_text_column(const input_table *table) {
    return table->options.id != NULL || table->options.coords != NULL;
}

/* Whether the line starts with # or //, and is not clearly a row with that in its first cell, as #1,44.7,8.03 is. */
bool looks_like_comment(const input_table *table, const splitter *row);

/* How many of the row's first cells are names of coordinates. */
size_t count_leading_axes(const splitter *row);

/* Whether a first row that names no coordinates is a header all the same. */
bool looks_like_header(const input_table *table, const splitter *row);
