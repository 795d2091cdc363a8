/* What all of the command needs. It is a short-lived program, so a failure ends it on the spot; only the readers
 * of files report theirs instead. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "znear_client.h"

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* The arguments of "%.*s" for a text, cut to fit in a message. */
#define TEXT_ARGS(text) (int)MIN((text).size, (size_t)60), (text).bytes

typedef znear_client_text text;

enum { EXIT_USAGE = 2 };

/* Above it, an index is of a vector kind, and stores floats. */
enum { MAX_MORTON_DIMENSION = 16 };

/* Whether the index is, or will be, one of vectors, which rounds coordinates to floats. */
bool stores_floats(const znear_client_config *config, size_t dimension);

/* A line on standard error. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);

/* The same, and then exits with the status. */
__attribute__((noreturn, format(printf, 2, 3))) void quit(int status, const char *format, ...);

#define fail(...) quit(EXIT_FAILURE, __VA_ARGS__)
#define usage_error(...) quit(EXIT_USAGE, __VA_ARGS__)

/* Fails with the client's error unless the call succeeded. */
void must(znear_client_status status);

/* Zeroed. */
void *allocate(size_t count, size_t size);

/* Makes room for `count` items in an array that has room for *capacity. */
void *grow_array(void *array, size_t *capacity, size_t count, size_t size);

/* Terminated. */
char *copy_text(text text);

/* As sprintf(), into memory that is yours. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);

static inline bool is_digit(char c) {
    return c >= '0' && c <= '9';
}

static inline const char *plural(size_t count) {
    return count == 1 ? "" : "s";
}

static inline bool starts_with(const char *string, const char *prefix) {
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* Writes text with control characters and bad UTF-8 as escapes. Returns its width; a NULL file only measures. */
size_t write_printable(FILE *file, text text);

double seconds_now(void);
