/* Prints rows as an aligned table, as CSV, as one JSON object a line, or as GeoJSON. */
#pragma once

#include "arguments/command_line.h"

/* Rows for GeoJSON are an id, a point and then properties. No printer writes .npy. */
typedef enum format { FORMAT_TABLE, FORMAT_CSV, FORMAT_JSON, FORMAT_GEOJSON, FORMAT_NPY } format;

/* By --format, which may name any up to `last`, or else by whether standard output is a terminal. */
format format_from_options(const arguments *arguments, format last);

typedef struct printer printer;

printer *printer_of_format(format format);

/* A printer for --format table, csv or json, which suit any rows. */
printer *printer_new(const arguments *arguments);

/* Columns come before the first cell. JSON also takes one between two rows, and so does a table once it is finished,
 * which then has its header again. */
bool printer_takes_columns(const printer *printer);
void printer_add_column(printer *printer, const char *name);

/* Gives the latest column of a table this width at least, and says whether it is aligned as numbers are. */
void printer_widen_column(printer *printer, size_t width, bool numeric);

/* Each of these fills the next cell. */
void print_absent(printer *printer);
void print_text(printer *printer, text value);
void print_int(printer *printer, int64_t value);
void print_id(printer *printer, uint64_t value); /* a string in JSON, whose readers round large numbers */
void print_double(printer *printer, double value);

/* These print so that `load` infers the same type: 3.0 is no int, and the text 12 no number. */
void print_double_with_point(printer *printer, double value);
void print_text_as_such(printer *printer, text value);
void print_text_id(printer *printer, text value);

/* A table shows it with this many decimals, or with six digits if that is negative. Other formats are exact. */
void print_rounded(printer *printer, double value, int decimals);

/* Fills a cell for each coordinate. */
void print_point(printer *printer, const double *point, size_t dimension);

/* Hands what is printed so far to standard output. */
void printer_flush(printer *printer);
void printer_finish(printer *printer);

bool printer_is_table(const printer *printer);
bool printer_is_terminal(const printer *printer);

/* A cell of the user's own file. One such as -1.50 is no formula, and is not guarded as one. */
void print_as_written(printer *printer, text value);
