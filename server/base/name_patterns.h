/* A set of index names, written as patterns with commas between them. A pattern is a name, or the start of some names
 * and then a `*`. An empty text stands for every name. */
#pragma once

#include "base/base.h"

#define EVERY_NAME ((znear_text){0})

/* Takes the first pattern off `rest`. After the last one, rest->bytes is NULL. */
static inline znear_text name_patterns_next(znear_text *rest) {
    const char *comma = memchr(rest->bytes, ',', rest->size);
    znear_text first = {rest->bytes, comma != NULL ? (size_t)(comma - rest->bytes) : rest->size};
    *rest = comma != NULL ? (znear_text){comma + 1, rest->size - first.size - 1} : (znear_text){0};
    return first;
}

/* The pattern without its `*`, if it has one. */
static inline znear_text name_pattern_stem(znear_text pattern) {
    return (znear_text){pattern.bytes, pattern.size - (pattern.size > 0 && pattern.bytes[pattern.size - 1] == '*')};
}

static inline bool name_patterns_match(znear_text patterns, znear_text name) {
    if (patterns.size == 0) return true;
    while (patterns.bytes != NULL) {
        znear_text pattern = name_patterns_next(&patterns);
        znear_text stem = name_pattern_stem(pattern);
        bool fits = stem.size < pattern.size ? name.size >= stem.size : name.size == stem.size;
        if (fits && (stem.size == 0 || memcmp(name.bytes, stem.bytes, stem.size) == 0)) return true;
    }
    return false;
}
