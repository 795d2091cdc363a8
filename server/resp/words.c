#include "resp/words.h"

#include <fnmatch.h>
#include <math.h>
#include <unistr.h>

#include "digits.h"

bool word_to_integer(znear_text word, int64_t *value) {
    size_t signs = word.size > 0 && word.bytes[0] == '-';
    uint64_t size;
    if (!digits_to_unsigned(word.bytes + signs, word.size - signs, &size) || size > (uint64_t)INT64_MAX + signs)
        return false;
    *value = (int64_t)(signs > 0 ? -size : size);
    return word.bytes[signs] != '0' || word.size == 1;
}

bool word_to_double(znear_text word, double *value) {
    if (digits_to_double(word.bytes, word.size, value)) return true;
    size_t signs = word.size > 0 && (word.bytes[0] == '-' || word.bytes[0] == '+');
    znear_text rest = {word.bytes + signs, word.size - signs};
    *value = signs > 0 && word.bytes[0] == '-' ? -INFINITY : INFINITY;
    return word_is(rest, "inf") || word_is(rest, "infinity");
}

bool read_integer(znear_text word, int64_t *value, error *error) {
    return word_to_integer(word, value) || FAIL(error, INVALID, "value is not an integer or out of range");
}

bool read_position(const znear_text *words, position *place, error *error) {
    if (!word_to_double(words[0], &place->lon) || !word_to_double(words[1], &place->lat))
        return FAIL(error, INVALID, "value is not a valid float");
    return (fabs(place->lon) <= 180 && fabs(place->lat) <= REDIS_MAX_LATITUDE) ||
           FAIL(error, INVALID, "invalid longitude,latitude pair %f,%f", place->lon, place->lat);
}

bool read_unit(znear_text word, double *metres, error *error) {
    *metres = word_is(word, "km")   ? 1000
              : word_is(word, "m")  ? 1
              : word_is(word, "mi") ? 1609.34
              : word_is(word, "ft") ? 0.3048
                                    : 0;
    return *metres != 0 || FAIL(error, INVALID, "unsupported unit provided. please use M, KM, FT, MI");
}

bool is_storable_member(znear_text word) {
    return word.size > 0 && word.size <= ZNEAR_MAX_ID_BYTES && u8_check((const uint8_t *)word.bytes, word.size) == NULL;
}

/* ---- Patterns ---- */

/* A NUL becomes a byte that UTF-8 never has. */
static void copy_as_string(znear_text text, char *string) {
    memcpy(string, text.bytes, text.size);
    for (char *nul; (nul = memchr(string, '\0', text.size)) != NULL;) *nul = '\xff';
    string[text.size] = '\0';
}

bool read_glob(znear_text word, glob *glob, error *error) {
    if (word.size > MAX_GLOB_BYTES) return FAIL(error, LIMIT, "a pattern has at most %d bytes", MAX_GLOB_BYTES);
    copy_as_string(word, glob->pattern);
    return true;
}

bool glob_matches(const glob *glob, znear_text name) {
    char string[ZNEAR_MAX_ID_BYTES + 1];
    if (strcmp(glob->pattern, "*") == 0) return true;
    copy_as_string(name, string);
    return fnmatch(glob->pattern, string, 0) == 0;
}

static bool read_scan_count(znear_text word, scan_options *options, error *error) {
    int64_t count;
    if (!read_integer(word, &count, error)) return false;
    options->count = (uint64_t)count;
    return count > 0 || FAIL_SYNTAX(error);
}

bool read_scan_options(const znear_text *words, size_t count, bool of_keys, scan_options *options, error *error) {
    *options = (scan_options){.match = {"*"}};
    if (!digits_to_unsigned(words[0].bytes, words[0].size, &options->cursor))
        return FAIL(error, INVALID, "invalid cursor");
    for (size_t at = 1; at < count; at++) {
        bool has_value = at + 1 < count;
        if (!of_keys && word_is(words[at], "noscores")) {
            options->no_scores = true;
        } else if (has_value && of_keys && word_is(words[at], "type")) {
            options->type = words[++at];
        } else if (has_value && word_is(words[at], "count")) {
            if (!read_scan_count(words[++at], options, error)) return false;
        } else if (has_value && word_is(words[at], "match")) {
            if (!read_glob(words[++at], &options->match, error)) return false;
        } else {
            return FAIL_SYNTAX(error);
        }
    }
    return true;
}
