/* Sets of numbers or of texts, for `in` with a long list. */
#pragma once

#include "records/cell.h"

/* One allocation; release it with znear_free(). */
typedef struct value_set {
    size_t count, bytes;
    size_t mask;           /* the number of buckets, less 1 */
    uint32_t *buckets;     /* a member's place plus 1, or 0 */
    cell *numbers;         /* the members of a set of numbers, each once */
    znear_text *texts;     /* the members of a set of texts, in the same memory */
    uint8_t *fingerprints; /* of texts: a Bloom filter of one bit each, with a byte for each bucket */
    char *next_text;       /* where the next member's bytes go */
} value_set;

/* With room for `count` members: numbers if `text_bytes` is 0, and otherwise texts of so many bytes in all. */
znear_status value_set_new(size_t count, size_t text_bytes, value_set **out);

void value_set_add_number(value_set *set, cell number);
void value_set_add_text(value_set *set, znear_text text);

bool value_set_has_number(const value_set *set, cell number);
bool value_set_has_text(const value_set *set, znear_text text);

INLINE size_t value_set_bit(const value_set *set, cell fingerprint) {
    uint64_t bits = (uint64_t)fingerprint;
    return ((bits ^ bits >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (set->mask << 3 | 7);
}

/* False for most texts that are not members, without reading them. The text is not coded. */
INLINE bool value_set_may_have_text(const value_set *set, cell text) {
    size_t bit = value_set_bit(set, cell_text_fingerprint(text));
    return set->fingerprints[bit / 8] >> bit % 8 & 1;
}
