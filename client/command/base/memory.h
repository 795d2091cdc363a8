/* Allocation that never returns NULL: a lack of memory ends the command. */
#pragma once

#include "base/messages.h"

/* Zeroed memory for `count` items and one more, so that a text has room for its NUL. */
void *allocate(size_t count, size_t size);

/* Makes room for `count` items in an array that has room for *capacity. */
void *grow_array(void *array, size_t *capacity, size_t count, size_t size);

/* A copy with a NUL after it. The result is yours. */
char *copy_text(text text);

/* As sprintf(), into memory that is yours. */
__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);
