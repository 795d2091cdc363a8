/* Exact conversion between numbers and their decimal digits. */
#pragma once

#include "base.h"

enum { DIGITS_ROOM = 40 };

/* A finite decimal number, rounded as strtod() rounds it. */
bool read_double(text text, double *value);

/* These write at the start of `digits`, and do not terminate it. */
text format_unsigned(uint64_t value, char digits[DIGITS_ROOM]);
text format_int(int64_t value, char digits[DIGITS_ROOM]);

/* The fewest digits that read back as the same double, laid out as by %g. */
text format_double(double value, char digits[DIGITS_ROOM]);
