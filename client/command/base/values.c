#include "base/values.h"

#include <math.h>
#include <strings.h>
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

text take_word(text *line) {
    *line = trimmed(*line);
    text word = {line->bytes, 0};
    while (word.size < line->size && word.bytes[word.size] != ' ' && word.bytes[word.size] != '\t') word.size++;
    *line = (text){line->bytes + word.size, line->size - word.size};
    return word;
}

bool read_non_finite(text text, double *value) {
    size_t sign = text.size > 0 && (text.bytes[0] == '-' || text.bytes[0] == '+');
    size_t size = text.size - sign;
    if (size != 3 && size != 8) return false;
    bool is_nan = size == 3 && strncasecmp(text.bytes + sign, "nan", size) == 0;
    *value = is_nan ? NAN : text.bytes[0] == '-' ? -INFINITY : INFINITY;
    return is_nan || strncasecmp(text.bytes + sign, "infinity", size) == 0;
}

static bool starts_as_code(text text) {
    size_t sign = text.size > 0 && text.bytes[0] == '-';
    return text.size > sign + 1 &&
           (text.bytes[0] == '+' || (text.bytes[sign] == '0' && is_digit(text.bytes[sign + 1])));
}

bool is_numeric_code(text text) {
    return starts_as_code(text) && read_double(text, &(double){0});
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

static bool is_whole(text text) {
    size_t at = text.bytes[0] == '-' || text.bytes[0] == '+';
    while (at < text.size && is_digit(text.bytes[at])) at++;
    return at == text.size;
}

/* Whether the double that a long integer was read as prints with the same digits, as that of 10^20 does. */
static bool keeps_digits(text whole, double real) {
    char room[DIGITS_ROOM];
    text printed = format_double(fabs(real), room);
    size_t at = !is_digit(whole.bytes[0]);
    for (size_t i = 0; i < printed.size && printed.bytes[i] != 'e'; i++)
        if (printed.bytes[i] != '.' && (at == whole.size || printed.bytes[i] != whole.bytes[at++])) return false;
    while (at < whole.size && whole.bytes[at] == '0') at++;
    return at == whole.size;
}

znear_client_type type_of_text(text text) {
    int64_t integer;
    double real;
    if (text.size == 0) return ZNEAR_CLIENT_NULL;
    if (read_int(text, &integer)) return ZNEAR_CLIENT_INT;
    if (starts_as_code(text) || !read_double(text, &real)) return ZNEAR_CLIENT_TEXT;
    return fabs(real) < 0x1p53 || !is_whole(text) || keeps_digits(text, real) ? ZNEAR_CLIENT_DOUBLE : ZNEAR_CLIENT_TEXT;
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
    if (fabs(value->real) < 0x1p53 || !is_whole(text)) return true;
    if (!read_int(text, &value->integer)) return type == ZNEAR_CLIENT_DOUBLE && keeps_digits(text, value->real);
    return value->real < 0x1p63 && (int64_t)value->real == value->integer;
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
