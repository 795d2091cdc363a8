#include "filter/value_set.h"

znear_status value_set_new(size_t count, size_t text_bytes, value_set **out) {
    size_t buckets = 16, members = count * (text_bytes > 0 ? sizeof(znear_text) : sizeof(cell));
    while (buckets < 2 * count) buckets *= 2;
    size_t table_bytes = buckets * sizeof(uint32_t) + (text_bytes > 0 ? buckets : 0);
    size_t bytes = sizeof(value_set) + members + table_bytes + text_bytes;
    value_set *set = *out = allocate_large(bytes);
    if (set == NULL) return FAIL_MEMORY();
    *set = (value_set){.bytes = bytes, .mask = buckets - 1, .buckets = (uint32_t *)((char *)(set + 1) + members)};
    memset(set->buckets, 0, table_bytes);
    set->numbers = (cell *)(set + 1);
    set->texts = (znear_text *)(set + 1);
    set->fingerprints = (uint8_t *)(set->buckets + buckets);
    set->next_text = (char *)set->buckets + table_bytes;
    return ZNEAR_OK;
}

/* These give the member's bucket, or the empty one where it would go. */

static uint32_t *bucket_of_number(const value_set *set, cell number) {
    size_t at = hash_number((uint64_t)number) & set->mask;
    while (set->buckets[at] != 0 && set->numbers[set->buckets[at] - 1] != number) at = (at + 1) & set->mask;
    return &set->buckets[at];
}

static uint32_t *bucket_of_text(const value_set *set, znear_text text) {
    size_t at = hash_text(text) & set->mask;
    while (set->buckets[at] != 0 && !text_equal(set->texts[set->buckets[at] - 1], text)) at = (at + 1) & set->mask;
    return &set->buckets[at];
}

void value_set_add_number(value_set *set, cell number) {
    uint32_t *bucket = bucket_of_number(set, number);
    if (*bucket != 0) return;
    set->numbers[set->count++] = number;
    *bucket = (uint32_t)set->count;
}

void value_set_add_text(value_set *set, znear_text text) {
    uint32_t *bucket = bucket_of_text(set, text);
    if (*bucket != 0) return;
    if (text.size > 0) memcpy(set->next_text, text.bytes, text.size);
    set->texts[set->count++] = (znear_text){set->next_text, text.size};
    set->next_text += text.size;
    size_t bit = value_set_bit(set, text_key(text).fingerprint);
    set->fingerprints[bit / 8] |= (uint8_t)(1 << bit % 8);
    *bucket = (uint32_t)set->count;
}

bool value_set_has_number(const value_set *set, cell number) {
    return *bucket_of_number(set, number) != 0;
}

bool value_set_has_text(const value_set *set, znear_text text) {
    return *bucket_of_text(set, text) != 0;
}
