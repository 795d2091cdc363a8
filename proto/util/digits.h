/* Exact conversion between numbers and their decimal digits, for the command's files and the server's JSON. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { DIGITS_ROOM = 40 };

/* Reads one or more decimal digits, with no sign or spaces. False, with *value 0, for other text or from 2^64. */
bool digits_to_unsigned(const char *text, size_t size, uint64_t *value);

/* Reads a finite decimal number, rounded as strtod() rounds it. False for any other text. */
bool digits_to_double(const char *text, size_t size, double *value);

/* These write at the start of `digits`, do not terminate it, and return the size. */
size_t digits_of_unsigned(uint64_t value, char digits[DIGITS_ROOM]);
size_t digits_of_int(int64_t value, char digits[DIGITS_ROOM]);

/* The fewest digits that read back as the same double, laid out as by %g. */
size_t digits_of_double(double value, char digits[DIGITS_ROOM]);
