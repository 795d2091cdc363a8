/* A small bucket is searched. A large one is followed by a hash table from items to their places, counted from 1. */
#include "geometry/extent_bucket.h"

enum { MOST_SEARCHED = 64 };

static size_t table_size(size_t capacity) {
    return capacity > MOST_SEARCHED ? 2 * capacity : 0;
}

static size_t bytes_for(size_t capacity) {
    return sizeof(extent_bucket) + capacity * sizeof(extent_entry) + table_size(capacity) * sizeof(uint32_t);
}

size_t extent_bucket_bytes(const extent_bucket *bucket) {
    return bucket == NULL ? 0 : bytes_for(bucket->capacity);
}

static uint32_t *table_of(extent_bucket *bucket) {
    return (uint32_t *)(bucket->entries + bucket->capacity);
}

/* The table's slot for an item, or the free one where it belongs. */
static uint32_t *slot_of(extent_bucket *bucket, const void *item) {
    uint32_t *table = table_of(bucket);
    size_t mask = table_size(bucket->capacity) - 1, at = hash_number((uintptr_t)item) & mask;
    while (table[at] != 0 && bucket->entries[table[at] - 1].item != item) at = (at + 1) & mask;
    return &table[at];
}

static void append(extent_bucket *bucket, extent_entry entry) {
    bucket->entries[bucket->count++] = entry;
    if (bucket->capacity > MOST_SEARCHED) *slot_of(bucket, entry.item) = bucket->count;
}

/* The capacity is a power of two. False if memory ran out. */
static bool resize(extent_bucket **bucket, size_t capacity) {
    extent_bucket *old = *bucket, *moved = capacity <= INT32_MAX ? znear_malloc(bytes_for(capacity)) : NULL;
    if (moved == NULL) return false;
    *moved = (extent_bucket){.capacity = (uint32_t)capacity};
    memset(table_of(moved), 0, table_size(capacity) * sizeof(uint32_t));
    for (size_t i = 0; old != NULL && i < old->count; i++) append(moved, old->entries[i]);
    znear_free(old);
    *bucket = moved;
    return true;
}

bool extent_bucket_add(extent_bucket **bucket, extent bounds, void *item) {
    if (*bucket == NULL && !resize(bucket, 1)) return false;
    if ((*bucket)->count == (*bucket)->capacity && !resize(bucket, 2 * (size_t)(*bucket)->capacity)) return false;
    append(*bucket, (extent_entry){{bounds.low[0], bounds.low[1], -bounds.high[0], -bounds.high[1]}, item});
    return true;
}

/* Takes an item out of the table, gives its place there to the last entry, and returns that place. */
static size_t unlist(extent_bucket *bucket, const void *item) {
    uint32_t *table = table_of(bucket), *freed = slot_of(bucket, item), place = *freed;
    assert(place != 0);
    size_t mask = table_size(bucket->capacity) - 1, hole = (size_t)(freed - table);
    for (size_t at = (hole + 1) & mask; table[at] != 0; at = (at + 1) & mask) {
        if (!may_fill_hole(hash_number((uintptr_t)bucket->entries[table[at] - 1].item), hole, at, mask)) continue;
        table[hole] = table[at];
        hole = at;
    }
    table[hole] = 0;
    if (place != bucket->count) *slot_of(bucket, bucket->entries[bucket->count - 1].item) = place;
    return place - 1;
}

static size_t search(const extent_bucket *bucket, const void *item) {
    size_t place = 0;
    while (place < bucket->count && bucket->entries[place].item != item) place++;
    assert(place < bucket->count);
    return place;
}

void extent_bucket_remove(extent_bucket **bucket, const void *item) {
    extent_bucket *self = *bucket;
    size_t place = self->capacity > MOST_SEARCHED ? unlist(self, item) : search(self, item);
    self->entries[place] = self->entries[--self->count];
    if (self->count == 0) {
        znear_free(self);
        *bucket = NULL;
    } else if (self->count < self->capacity / 4) {
        resize(bucket, self->capacity / 2); /* Without memory it stays large. */
    }
}
