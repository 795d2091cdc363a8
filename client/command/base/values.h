/* Conversion between text and numbers or other field values. */
#pragma once

#include "base/memory.h"
#include "digits.h"

/* The conversions of digits.h, on texts. */
static inline bool read_double(text text, double *value) {
    return digits_to_double(text.bytes, text.size, value);
}

static inline text format_unsigned(uint64_t value, char digits[DIGITS_ROOM]) {
    return (text){digits, digits_of_unsigned(value, digits)};
}

static inline text format_int(int64_t value, char digits[DIGITS_ROOM]) {
    return (text){digits, digits_of_int(value, digits)};
}

static inline text format_double(double value, char digits[DIGITS_ROOM]) {
    return (text){digits, digits_of_double(value, digits)};
}

bool is_utf8(text text);

static inline bool text_equals(text a, text b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

/* Without the spaces and tabs at its ends. */
static inline text trimmed(text value) {
    while (value.size > 0 && (value.bytes[0] == ' ' || value.bytes[0] == '\t')) {
        value.bytes++;
        value.size--;
    }
    while (value.size > 0 && (value.bytes[value.size - 1] == ' ' || value.bytes[value.size - 1] == '\t')) value.size--;
    return value;
}

/* Takes the first word off a line of words with spaces and tabs between them. It is empty if there is none. */
text take_word(text *line);

/* nan, inf or infinity, in any letter case and perhaps with a sign. */
bool read_non_finite(text text, double *value);

/* Whether this reads as a number that would lose how it starts, as 01730 and +4722 would. */
bool is_numeric_code(text text);

/* These two accept only text that they would print back the same, so that 007 and +1 stay text. */
bool read_int(text text, int64_t *value);
bool read_id(text text, uint64_t *value);

/* The narrowest type that keeps the value as written; ZNEAR_CLIENT_NULL for an empty one. */
znear_client_type type_of_text(text text);

/* Reads text as `type`. An int field may be given a double, and will widen. */
bool read_value(text text, znear_client_type type, znear_client_value *value);

const char *type_name(znear_client_type type);

/* Whether a spreadsheet would run this cell, or it is such a cell already guarded by apostrophes. */
bool looks_like_formula(text text);
