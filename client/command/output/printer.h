/* Prints rows as an aligned table, as CSV, or as one JSON object a line. */
#pragma once

#include "arguments.h"

typedef struct printer printer;

/* By --format, or else by whether standard output is a terminal. */
printer *printer_new(const arguments *arguments);

/* All columns come before the first cell. */
void printer_add_column(printer *printer, const char *name);

/* Each of these fills the next cell. */
void print_absent(printer *printer);
void print_text(printer *printer, text value);
void print_int(printer *printer, int64_t value);
void print_id(printer *printer, uint64_t value); /* a string in JSON, whose readers round large numbers */
void print_double(printer *printer, double value);

/* A table shows it with this many decimals, or with six digits if that is negative. Other formats are exact. */
void print_rounded(printer *printer, double value, int decimals);

void printer_finish(printer *printer);

bool printer_is_table(const printer *printer);

/* The shortest digits that read back as the same double. */
text format_double(double value, char digits[32]);
