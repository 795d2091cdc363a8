/* Sets of numbers or of texts, for `in` with a long list. */
#pragma once

#include "records/cell.h"

/* One allocation; release it with znear_free(). */
typedef struct value_set {
    size_t count, bytes;
    size_t mask;       /* the number of buckets, less 1 */
    uint32_t *buckets; /* a member's place plus 1, or 0 */
    cell *numbers;     /* the members of a set of numbers, each once */
    znear_text *texts; /* the members of a set of texts, in the same memory */
    char *next_text;   /* where the next member's bytes go */
} value_set;

/* With room for `count` members: numbers if `text_bytes` is 0, and otherwise texts of so many bytes in all. */
znear_status value_set_new(size_t count, size_t text_bytes, value_set **out);

void value_set_add_number(value_set *set, cell number);
void value_set_add_text(value_set *set, znear_text text);

bool value_set_has_number(const value_set *set, cell number);
bool value_set_has_text(const value_set *set, znear_text text);
