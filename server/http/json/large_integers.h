/* Whole numbers from 2^63 to 2^64 - 1, which are good ids but which Jansson refuses.
 *
 * They are taken out of the text before Jansson reads it, and put into its tree afterwards as values of a type that it
 * does not have. Every json_is_...() is false for one, so only code that asks for a large integer accepts it. */
#pragma once

#include "http/json/arguments.h"

/* Returns them as a list, or NULL if there is none. *json is then a copy of the same size, with 0 for each. */
json_t *large_integers_remove(reader *reader, znear_text *json);

/* `root` is the object or the array that was read from that copy. */
void large_integers_restore(json_t *root, const json_t *removed);

/* `value` may be NULL. */
bool is_large_integer(const json_t *value);

uint64_t large_integer_value(const json_t *value);
