/* A file of any format, as rows of cells. Readers report what is wrong with it, and never exit. */
#pragma once

#include "input/source.h"

/* Room for the longest point, with its id, its expiry and every field. */
enum { MAX_COLUMNS = 4352 };

#define NO_COLUMN SIZE_MAX

typedef enum cell_kind {
    CELL_ABSENT,
    CELL_UNQUOTED, /* text that may mean a number */
    CELL_QUOTED,   /* text in quotes that may mean a number */
    CELL_TEXT,     /* UTF-8 that the format says is text */
    CELL_INT,
    CELL_UINT, /* an integer from 2^63 */
    CELL_REAL,
} cell_kind;

typedef struct cell {
    cell_kind kind;

    union {
        text text;
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
    };
} cell;

static inline bool cell_has_text(const cell *cell) {
    return cell->kind >= CELL_UNQUOTED && cell->kind <= CELL_TEXT;
}

/* For a CELL_INT, a CELL_UINT or a CELL_REAL. */
static inline double cell_number(const cell *cell) {
    return cell->kind == CELL_REAL  ? cell->real
           : cell->kind == CELL_INT ? (double)cell->integer
                                    : (double)cell->unsigned_integer;
}

/* The space of the index that the points are for. */
typedef enum space { SPACE_OPEN, SPACE_GEO, SPACE_FLAT } space;

/* What the user said about the file. All but the path may be left out. */
typedef struct table_options {
    const char *path, *encoding;
    const char *name;        /* for messages and for its extension, in place of the path */
    const char *id, *coords; /* as given to --id and --coords */
    char decimal;            /* '.' or ',' */
    bool ignores_quotes;     /* in a text table, a quote is a character like any other */
    const text *nulls;       /* cells that are absent */
    size_t null_count;
    space space;
    size_t dimension;              /* of a flat space; 0 if open */
    struct polygon_list *polygons; /* unless NULL, the rows are GeoJSON polygons, which go here */
} table_options;

typedef struct table_column {
    char *name;
    znear_client_type type; /* if the format declares one */
} table_column;

typedef enum read_result {
    READ_ROW,
    READ_BAD_ROW, /* this row is bad, but the next can still be read */
    READ_END,
    READ_ERROR,
} read_result;

typedef struct input_table {
    table_options options;
    const char *name; /* of the file, for messages */
    input_source source;

    /* JSON adds columns as it meets them; other formats have all from the start. */
    table_column *columns;
    size_t column_count, column_capacity;
    bool rows_name_columns; /* each row names its own, so a later one may have what the first lacks */
    bool headless;          /* the coordinates have no names, and are the columns without one */
    bool is_point_cloud;    /* three coordinates come first, and the other columns describe the point */
    size_t geometry_axes;   /* this many of the first columns are the point, whatever the others are named */
    bool bare_header;       /* the header has no quotes, so quotes elsewhere may mark text */
    bool may_have_header;   /* the first row is 0, 1, 2, ..., as pandas names columns */
    bool declares_size;     /* it is binary, with a header that implies where the rows end */
    char separator;         /* between the cells of a text table; otherwise 0 */
    size_t unnamed_columns; /* columns left without a name, since the header does not line up with the rows */
    size_t suspect_line;    /* the first where quotes join lines that look like whole rows; or 0 */
    size_t title_rows;      /* rows skipped above the header */

    /* The latest row. Its cells are valid until the next. */
    cell *cells;
    size_t place;           /* its line or row number, for messages */
    const char *place_name; /* "line", or for binary files "row" */
    bool numbers_rows;      /* the lines are not the user's, so JSON records are numbered instead */

    char error[1024];
    bool is_undecided; /* the error is that this row shows no point or id to plan by, though the next may */

    void *reader;
    read_result (*read)(struct input_table *table);
    void (*release)(void *reader); /* frees what the reader points to; may be NULL */
} input_table;

void table_close(input_table *table);

read_result table_read(input_table *table);

/* The column with this name, in any letter case, or NO_COLUMN. */
size_t table_find(const input_table *table, text name);

/* ---- For readers, and for what checks their rows ---- */

/* Whether the file's name ends so, before any .gz. */
bool table_has_extension(const input_table *table, const char *extension);

/* Copies the name. Fails past MAX_COLUMNS. */
bool table_add_column(input_table *table, text name, znear_client_type type);

/* Where rows name the columns, the next row is then read as if it were the first. */
void table_forget_columns(input_table *table);

/* An error of the source replaces the reader's own, which was only caused by the missing bytes. */
bool table_check_source(input_table *table);

/* Sets the error, and returns READ_ERROR. */
read_result table_cut_short(input_table *table);

/* After as many lines of `rows` as the header says: READ_END if only blanks and zeros follow, and else READ_ERROR. */
read_result table_expect_last_line(input_table *table, const char *rows);

/* The same after binary rows, where only a line end may follow. Zeros may be the end of rows that are wider than the
 * header says, all but the first of which were then misread. */
read_result table_expect_last_byte(input_table *table, const char *rows);

/* Reads to the end. If the file turns out not to have the size that it declares, that replaces the table's error. */
bool table_check_size(input_table *table);

/* These set the error, and return false. The first reads "cities.csv: ...", the second "cities.csv, line 7, column lat:
 * ...", with the latest row's place. */
__attribute__((format(printf, 2, 3))) bool file_error(input_table *table, const char *format, ...);
__attribute__((format(printf, 3, 4))) bool row_error(input_table *table, size_t column, const char *format, ...);

#define NOT_POLYGONS "this is not GeoJSON; for a file of points, give --radius"
#define NOT_UTF8 "this is not UTF-8; name the file's encoding, as in --encoding windows-1252"
