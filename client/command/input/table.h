/* A file of rows, which can be read more than once. A fault in it ends the command with its place. */
#pragma once

#include "base.h"

typedef struct row {
    size_t place;          /* its line in a text file, or its number in a binary one */
    const text *cells;     /* one per column, or NULL ... */
    const double *numbers; /* ... if the file holds numbers as such */
} row;

typedef void row_visitor(void *context, const row *row);

typedef struct table {
    const char *path;
    FILE *file;
    const char *place_name; /* "line" or "row" */
    size_t column_count;
    char **names;        /* NULL if the file has no header */
    bool decimal_commas; /* may be written, since no comma separates cells */
    void (*visit)(struct table *table, row_visitor *visitor, void *context);
    void *reader;
} table;

/* The format is told by the first bytes. */
table table_open(const char *path);

void csv_open(table *table);
void npy_open(table *table);

/* Such as "cities.csv, line 7, column lat: ...". A column of SIZE_MAX is left out. */
__attribute__((noreturn, format(printf, 4, 5))) void table_fail(const table *table, size_t place, size_t column,
                                                                const char *format, ...);

/* Reads up to `size` bytes; fewer only at the end. */
size_t table_read(table *table, void *buffer, size_t size);
