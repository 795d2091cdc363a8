/* The conversions of digits.h, on texts. */
#pragma once

#include "base.h"
#include "digits.h"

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
