/* A map from ids to the places that hold them.
 *
 * An entry has only 32 bits of the id's hash and a place's number; the place has the id itself. Entries lie in the
 * order of their hashes, give or take linear probing, so growing the table is one sequential pass. */
#pragma once

#include "base/base.h"

typedef struct id_entry {
    uint32_t hash;
    uint32_t place; /* 0 in an empty entry */
} id_entry;

/* Starts as {0}, and needs id_table_reserve() before any other use. Release it with free(table.entries). */
typedef struct id_table {
    id_entry *entries;
    size_t capacity, count;
} id_table;

znear_status id_table_grow(id_table *table, size_t count);

INLINE znear_status id_table_reserve(id_table *table, size_t more_ids) {
    size_t count = table->count + more_ids;
    return UNLIKELY(count >= table->capacity / 4 * 3) ? id_table_grow(table, count) : ZNEAR_OK;
}

void id_table_clear(id_table *table);
void id_table_add(id_table *table, uint64_t hash, uint32_t place);
void id_table_move(id_table *table, uint64_t hash, uint32_t from, uint32_t to);
void id_table_remove(id_table *table, uint64_t hash, uint32_t place);

INLINE size_t id_table_bytes(const id_table *table) {
    return table->capacity * sizeof(id_entry);
}

INLINE size_t id_table_home(const id_table *table, uint64_t hash) {
    return (uint32_t)hash * (uint64_t)table->capacity >> 32;
}

INLINE size_t id_table_after(const id_table *table, size_t at) {
    return at + 1 == table->capacity ? 0 : at + 1;
}

INLINE void id_table_prefetch(const id_table *table, uint64_t hash) {
    __builtin_prefetch(&table->entries[id_table_home(table, hash)]);
}

/* The next place that may hold an id with this hash, or 0. Start with *at = id_table_home(). */
INLINE uint32_t id_table_next(const id_table *table, uint64_t hash, size_t *at) {
    for (;;) {
        id_entry entry = table->entries[*at];
        *at = id_table_after(table, *at);
        if (entry.place == 0 || entry.hash == (uint32_t)hash) return entry.place;
    }
}
