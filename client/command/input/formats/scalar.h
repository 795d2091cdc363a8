/* Numbers of a type that the file declares. */
#pragma once

#include "input/table.h"

typedef struct scalar_type {
    char kind;    /* f, i or u */
    uint8_t size; /* 1, 2, 4 or 8; no float has 1 */
    bool big_endian;
} scalar_type;

cell scalar_read(scalar_type type, const char *bytes);

/* The same number as text files write it, nan and inf included. False if the word is no number. */
bool scalar_parse(scalar_type type, text word, cell *value);

static inline znear_client_type scalar_field_type(scalar_type type) {
    return type.kind == 'f' ? ZNEAR_CLIENT_DOUBLE : ZNEAR_CLIENT_INT;
}
