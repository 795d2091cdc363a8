#include "json_string.h"

static void append_escape(bytes *out, uint8_t character) {
    static const char hex[] = "0123456789abcdef";
    if (character == '"' || character == '\\')
        bytes_append(out, (uint8_t[]){'\\', character}, 2);
    else
        bytes_append(out, (char[]){'\\', 'u', '0', '0', hex[character >> 4], hex[character & 15]}, 6);
}

void json_string_append(bytes *out, const uint8_t *text, size_t size, json_escapes escapes) {
    bool all_controls = escapes == JSON_ESCAPE_ALL_CONTROLS;
    size_t copied = 0;
    bytes_append(out, "\"", 1);
    for (size_t at = 0; at < size; at++) {
        uint8_t byte = text[at];
        /* In UTF-8, U+0080 to U+009F are 0xc2 and then the code point itself. */
        bool two_bytes = all_controls && byte == 0xc2 && at + 1 < size && text[at + 1] < 0xa0;
        if (byte >= ' ' && byte != '"' && byte != '\\' && !two_bytes && !(all_controls && byte == 0x7f)) continue;
        bytes_append(out, text + copied, at - copied);
        at += two_bytes;
        append_escape(out, text[at]);
        copied = at + 1;
    }
    if (copied < size) bytes_append(out, text + copied, size - copied);
    bytes_append(out, "\"", 1);
}
