#include "values.h"

#include <math.h>

static bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

bool read_double(text text, double *value) {
    char digits[512], *end;
    if (text.size == 0 || text.size >= sizeof digits) return false;
    memcpy(digits, text.bytes, text.size);
    digits[text.size] = '\0';
    if (strspn(digits, "0123456789+-.eE") != text.size) return false;
    *value = strtod(digits, &end);
    return end == digits + text.size && isfinite(*value);
}

text with_decimal_point(text text, char room[64]) {
    const char *comma = text.size < 64 ? memchr(text.bytes, ',', text.size) : NULL;
    if (comma == NULL) return text;
    memcpy(room, text.bytes, text.size);
    room[comma - text.bytes] = '.';
    return (znear_client_text){room, text.size};
}

bool read_number(text text, bool decimal_comma, double *value) {
    char room[64];
    return read_double(decimal_comma ? with_decimal_point(text, room) : text, value);
}

bool read_id(text text, uint64_t *value) {
    *value = 0;
    for (size_t i = 0; i < text.size; i++)
        if (!is_digit(text.bytes[i]) || __builtin_mul_overflow(*value, 10, value) ||
            __builtin_add_overflow(*value, text.bytes[i] - '0', value))
            return false;
    return text.size == 1 || (text.size > 1 && text.bytes[0] != '0');
}

bool read_int(text text, int64_t *value) {
    bool negative = text.size > 0 && text.bytes[0] == '-';
    uint64_t magnitude;
    if (!read_id((znear_client_text){text.bytes + negative, text.size - negative}, &magnitude)) return false;
    *value = (int64_t)(negative ? -magnitude : magnitude);
    return magnitude - negative <= INT64_MAX;
}

znear_client_type type_of_text(text text) {
    int64_t integer;
    double real;
    if (text.size == 0) return ZNEAR_CLIENT_NULL;
    if (read_int(text, &integer)) return ZNEAR_CLIENT_INT;
    size_t start = text.bytes[0] == '-', end = start;
    while (end < text.size && is_digit(text.bytes[end])) end++;
    bool is_code = text.bytes[0] == '+' || (end - start > 1 && (text.bytes[start] == '0' || end == text.size));
    return !is_code && read_double(text, &real) ? ZNEAR_CLIENT_DOUBLE : ZNEAR_CLIENT_TEXT;
}

bool read_value(text text, znear_client_type type, znear_client_value *value) {
    *value = (znear_client_value){.type = text.size == 0 ? ZNEAR_CLIENT_NULL : type, .text = text};
    if (value->type == ZNEAR_CLIENT_NULL || type == ZNEAR_CLIENT_TEXT) return true;
    if (type == ZNEAR_CLIENT_INT && read_int(text, &value->integer)) return true;
    value->type = ZNEAR_CLIENT_DOUBLE;
    if (!read_double(text, &value->real)) return false;
    if (type == ZNEAR_CLIENT_INT && fabs(value->real) < 0x1p53 && value->real == floor(value->real))
        *value = (znear_client_value){ZNEAR_CLIENT_INT, (int64_t)value->real, value->real, text};
    /* A whole number must come through exactly. */
    bool whole = memchr(text.bytes, '.', text.size) == NULL && memchr(text.bytes, 'e', text.size) == NULL &&
                 memchr(text.bytes, 'E', text.size) == NULL;
    return !whole || fabs(value->real) < 0x1p53 ||
           (read_int(text, &value->integer) && value->real < 0x1p63 && (int64_t)value->real == value->integer);
}

const char *type_name(znear_client_type type) {
    static const char *const names[] = {"null", "int", "double", "text"};
    return (size_t)type < COUNT_OF(names) ? names[type] : "unknown";
}

bool looks_like_formula(text text) {
    size_t at = 0;
    while (at < text.size && text.bytes[at] == '\'') at++;
    return at < text.size && text.bytes[at] != '\0' && strchr("=+-@\t\r", text.bytes[at]) != NULL;
}
