/* Strings with a length, and the small helpers that all of the command uses. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "znear_client.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The arguments of "%.*s" for a text, cut to fit in a message. */
#define TEXT_ARGS(text) (int)MIN((text).size, (size_t)60), (text).bytes

/* Borrowed bytes, not always terminated. */
typedef znear_client_text text;

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static inline bool starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}
