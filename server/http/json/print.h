/* Writes JSON straight into a buffer: a tree of values would cost more than the search whose answer it held.
 *
 * Every value is followed by a comma, and whatever closes a list or a line takes the last one back. */
#pragma once

#include "base/base.h"

static inline void print_raw(bytes *out, const char *text) {
    bytes_append(out, text, strlen(text));
}

#define PRINT_KEY(out, name) print_raw(out, "\"" name "\":")

/* Prints a member of a struct under its own name. */
#define PRINT_MEMBER(out, print, owner, name)                                                                          \
    do {                                                                                                               \
        PRINT_KEY(out, #name);                                                                                         \
        print(out, (owner)->name);                                                                                     \
    } while (0)

/* `closer` is like "]," or "}\n". */
static inline void print_close(bytes *out, const char *closer) {
    if (out->size > 0 && out->data[out->size - 1] == ',') out->size--;
    print_raw(out, closer);
}

static inline void print_bool(bytes *out, bool value) {
    print_raw(out, value ? "true," : "false,");
}

/* The text is UTF-8. */
void print_text(bytes *out, ProtobufCBinaryData text);
void print_key(bytes *out, ProtobufCBinaryData name);

/* The value's name, in lower case. */
void print_enum(bytes *out, const ProtobufCEnumDescriptor *type, int value);

void print_int(bytes *out, int64_t value);
void print_unsigned(bytes *out, uint64_t value);
void print_id(bytes *out, uint64_t id);

/* With a fraction or an exponent, so that it is read back as a double, bit for bit; null if it is not finite. */
void print_double(bytes *out, double value);
