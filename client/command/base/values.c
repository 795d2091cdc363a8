#include "base/values.h"

#include <math.h>
#include <unistr.h>

/* Most text is ASCII, which is skipped eight bytes at a time before libunistring checks what is left. */
bool is_utf8(text text) {
    size_t at = 0;
    for (uint64_t eight; at + sizeof eight <= text.size; at += sizeof eight) {
        memcpy(&eight, text.bytes + at, sizeof eight);
        if (eight & 0x8080808080808080) break;
    }
    return at == text.size || u8_check((const uint8_t *)text.bytes + at, text.size - at) == NULL;
}

bool read_id(text text, uint64_t *value) {
    return digits_to_unsigned(text.bytes, text.size, value) && (text.size == 1 || text.bytes[0] != '0');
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
