#include "http/json/print.h"

#include <ctype.h>
#include <math.h>

#include "digits.h"
#include "json_string.h"

void print_text(bytes *out, ProtobufCBinaryData text) {
    json_string_append(out, text.data, text.len, JSON_ESCAPE_REQUIRED);
    print_raw(out, ",");
}

void print_key(bytes *out, ProtobufCBinaryData name) {
    json_string_append(out, name.data, name.len, JSON_ESCAPE_REQUIRED);
    print_raw(out, ":");
}

void print_enum(bytes *out, const ProtobufCEnumDescriptor *type, int value) {
    const ProtobufCEnumValue *found = protobuf_c_enum_descriptor_get_value(type, value);
    print_raw(out, "\"");
    for (const char *at = found != NULL ? found->name : "unknown"; *at != '\0'; at++)
        bytes_append(out, &(char){(char)tolower(*at)}, 1);
    print_raw(out, "\",");
}

void print_int(bytes *out, int64_t value) {
    char *digits = (char *)bytes_room(out, DIGITS_ROOM);
    if (digits != NULL) out->size += digits_of_int(value, digits);
    print_raw(out, ",");
}

static void print_digits(bytes *out, uint64_t value) {
    char *digits = (char *)bytes_room(out, DIGITS_ROOM);
    if (digits != NULL) out->size += digits_of_unsigned(value, digits);
}

void print_unsigned(bytes *out, uint64_t value) {
    print_digits(out, value);
    print_raw(out, ",");
}

void print_id(bytes *out, uint64_t id) {
    print_raw(out, "\"");
    print_digits(out, id);
    print_raw(out, "\",");
}

void print_double(bytes *out, double value) {
    char *digits = (char *)bytes_room(out, DIGITS_ROOM);
    if (digits == NULL || !isfinite(value)) {
        print_raw(out, "null,");
        return;
    }
    size_t size = digits_of_double(value, digits);
    out->size += size;
    if (value == trunc(value) && memchr(digits, 'e', size) == NULL) print_raw(out, ".0");
    print_raw(out, ",");
}
