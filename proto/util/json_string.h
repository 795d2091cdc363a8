/* Writes JSON strings, for the server's HTTP replies and the command's output. */
#pragma once

#include "bytes.h"

typedef enum json_escapes {
    JSON_ESCAPE_REQUIRED,     /* quotes, backslashes and U+0000 to U+001F, as JSON demands */
    JSON_ESCAPE_ALL_CONTROLS, /* also U+007F to U+009F, which a terminal might act on */
} json_escapes;

/* Appends UTF-8 text in quotes. A lack of memory shows in out->failed. */
void json_string_append(bytes *out, const uint8_t *text, size_t size, json_escapes escapes);
