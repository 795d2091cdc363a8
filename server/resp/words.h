/* Reading a command's words. Those that fail give Redis's own message, since programs match on it. */
#pragma once

#include "resp/geometry.h"

#define FAIL_SYNTAX(error) FAIL(error, INVALID, "syntax error")

/* A znear_text, for a table. */
#define LITERAL(string)                                                                                                \
    { string, sizeof(string) - 1 }

/* In any letter case. `lower` is in lower case. */
static inline bool word_matches(znear_text word, znear_text lower) {
    if (word.size != lower.size) return false;
    for (size_t i = 0; i < lower.size; i++) {
        bool is_letter = lower.bytes[i] >= 'a' && lower.bytes[i] <= 'z';
        if ((word.bytes[i] | (is_letter ? 0x20 : 0)) != lower.bytes[i]) return false;
    }
    return true;
}

static inline bool word_is(znear_text word, const char *lower) {
    return word_matches(word, znear_text_of(lower));
}

static inline bool words_equal(znear_text a, znear_text b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.bytes, b.bytes, a.size) == 0);
}

/* Only as Redis would print it: with no plus sign, and no leading zeros. */
bool word_to_integer(znear_text word, int64_t *value);

/* Takes infinities too. */
bool word_to_double(znear_text word, double *value);

bool read_integer(znear_text word, int64_t *value, error *error);

/* From two words, of which the longitude is the first. */
bool read_position(const znear_text *words, position *place, error *error);

bool read_unit(znear_text word, double *metres, error *error);

/* Whether an index could have this id. */
bool is_storable_member(znear_text word);

enum { MAX_GLOB_BYTES = 1024 };

typedef struct glob {
    char pattern[MAX_GLOB_BYTES + 1];
} glob;

bool read_glob(znear_text word, glob *glob, error *error);

/* `name` is a key or a storable member. */
bool glob_matches(const glob *glob, znear_text name);

/* What follows the key in a ZSCAN, or the name in a SCAN. */
typedef struct scan_options {
    uint64_t cursor;
    uint64_t count;
    znear_text type; /* its bytes are NULL for any */
    bool no_scores;
    glob match;
} scan_options;

bool read_scan_options(const znear_text *words, size_t count, bool of_keys, scan_options *options, error *error);
