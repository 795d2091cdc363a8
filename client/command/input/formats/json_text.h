/* What Jansson does not keep or take: the text that a value was written as, and numbers that it has no type for. */
#pragma once

#include "base/memory.h"

/* Writes [] over each NaN, Infinity and integer beyond int64, so that the text parses and those values are looked up as
 * written. Returns whether there were any. */
bool json_mask_numbers(char *json, size_t size);

/* Finds the text of a valid object's values, in one pass over it. Jansson keeps members in this same order. */
typedef struct json_members {
    text rest; /* starts as the whole object */
    size_t passed;
} json_members;

/* The value of the member with this number, from 0, which must rise from call to call. */
text json_member_text(json_members *members, size_t number);

/* Copies a value to `room`, less the blanks outside its strings. */
text json_compact(text value, char *room);
