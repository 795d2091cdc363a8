/* A map from ids to the places that hold them.
 *
 * An entry has only a byte of the id's hash and a 32-bit place; the place has the id itself. A bucket of 12 entries is
 * one cache line, and a full one spills into the next. With so little of the hash, the table cannot grow by itself: its
 * owner fills a new one. */
#pragma once

#include "base/base.h"

enum { BUCKET_SIZE = 12, BUCKET_LOAD = 10 };

typedef struct id_bucket {
    uint8_t tags[BUCKET_SIZE]; /* 0 in an empty entry */
    uint32_t spilled;          /* counts of the entries that found this bucket full, and lie further on */
    uint32_t places[BUCKET_SIZE];
} id_bucket;

/* Starts as {0}, and needs id_table_replace() before any other use. Release it with znear_free(table.buckets). */
typedef struct id_table {
    id_bucket *buckets;
    size_t bucket_count, count;
} id_table;

/* How many more ids fit. */
INLINE size_t id_table_spare(const id_table *table) {
    return table->bucket_count * BUCKET_LOAD - table->count;
}

/* Makes the table an empty one, with room for the ids it had and `more_ids`. On failure it is unchanged. */
znear_status id_table_replace(id_table *table, size_t more_ids);

/* What that makes of a table that holds so many. */
size_t id_table_bytes_for(size_t held, size_t more_ids);

/* Empties the table, and gives it back a size that it had before, if there is memory for that. */
void id_table_reset(id_table *table, size_t bucket_count);

INLINE size_t id_table_bytes(const id_table *table) {
    return table->bucket_count * sizeof(id_bucket);
}

INLINE id_bucket *id_table_home(const id_table *table, uint64_t hash) {
    return table->buckets + ((uint32_t)hash * (uint64_t)table->bucket_count >> 32);
}

INLINE id_bucket *id_table_after(const id_table *table, id_bucket *bucket) {
    return bucket + 1 == table->buckets + table->bucket_count ? table->buckets : bucket + 1;
}

INLINE void id_table_prefetch(const id_table *table, uint64_t hash) {
    prefetch_bytes(id_table_home(table, hash), 2 * sizeof(id_bucket));
}

INLINE uint8_t id_tag(uint64_t hash) {
    uint8_t tag = (uint8_t)(hash >> 32);
    return tag + (tag == 0);
}

/* A bit for each entry with this tag. */
INLINE uint32_t bucket_matches(const id_bucket *bucket, uint8_t tag) {
    typedef char tag_vector __attribute__((vector_size(16), may_alias));
    tag_vector equal = (tag_vector)(*(const tag_vector *)bucket == (char)tag);
#ifdef __SSE2__
    return (uint32_t)__builtin_ia32_pmovmskb128(equal) & low_bits(BUCKET_SIZE);
#else
    typedef uint64_t word_vector __attribute__((vector_size(16)));
    const uint64_t low_bits_of_bytes = UINT64_C(0x0101010101010101), gather = UINT64_C(0x0102040810204080);
    word_vector bits = (word_vector)equal & low_bits_of_bytes;
    return (uint32_t)(bits[0] * gather >> 56 | (bits[1] * gather >> 56 & 15) << 8);
#endif
}

/* Tags fall in eight classes, each with four bits of `spilled`, so that few searches have to go on to the next bucket.
 * A count that reaches its limit stays there. */
enum { MOST_SPILLED = 15 };

INLINE uint32_t bucket_spilled(const id_bucket *bucket, uint8_t tag) {
    return bucket->spilled >> tag % 8 * 4 & MOST_SPILLED;
}

INLINE void bucket_count_spilled(id_bucket *bucket, uint8_t tag, int change) {
    if (bucket_spilled(bucket, tag) != MOST_SPILLED) bucket->spilled += (uint32_t)change << tag % 8 * 4;
}

/* Goes through the entries that may be those of an id. */
typedef struct id_probe {
    id_bucket *bucket;
    uint32_t matches;
    uint32_t buckets_left;
    uint8_t tag;
} id_probe;

INLINE id_probe id_table_probe(const id_table *table, uint64_t hash) {
    id_bucket *home = id_table_home(table, hash);
    return (id_probe){home, bucket_matches(home, id_tag(hash)), (uint32_t)table->bucket_count - 1, id_tag(hash)};
}

/* The next entry's place, which may be changed, or NULL. */
INLINE uint32_t *id_probe_next(const id_table *table, id_probe *probe) {
    while (probe->matches == 0) {
        if (bucket_spilled(probe->bucket, probe->tag) == 0 || probe->buckets_left-- == 0) return NULL;
        probe->bucket = id_table_after(table, probe->bucket);
        probe->matches = bucket_matches(probe->bucket, probe->tag);
    }
    return &probe->bucket->places[pop_bit(&probe->matches)];
}

/* Once an id's own bucket has come: fetches the next if the id may lie there, or would go there. It does not branch. */
INLINE void id_table_prefetch_spill(const id_table *table, uint64_t hash) {
    const id_bucket *home = id_table_home(table, hash);
    prefetch(home + ((bucket_matches(home, 0) == 0) | (bucket_spilled(home, id_tag(hash)) != 0)));
}

/* False only if no entry is the id's. It does not branch. */
INLINE bool id_table_may_have(const id_table *table, uint64_t hash) {
    const id_bucket *home = id_table_home(table, hash);
    return (bucket_matches(home, id_tag(hash)) | bucket_spilled(home, id_tag(hash))) != 0;
}

/* `bucket` is the id's home. */
INLINE void id_table_add_at(id_table *table, id_bucket *bucket, uint8_t tag, uint32_t place) {
    assert(table->count < table->bucket_count * BUCKET_SIZE); /* or the search for room would never end */
    uint32_t empty;
    while (UNLIKELY((empty = bucket_matches(bucket, 0)) == 0)) {
        bucket_count_spilled(bucket, tag, 1);
        bucket = id_table_after(table, bucket);
    }
    size_t entry = (size_t)__builtin_ctzll(empty);
    bucket->tags[entry] = tag;
    bucket->places[entry] = place;
    table->count++;
}

INLINE void id_table_add(id_table *table, uint64_t hash, uint32_t place) {
    id_table_add_at(table, id_table_home(table, hash), id_tag(hash), place);
}

/* The entry, which exists, whose place agrees with `place` above its `ignored_bits`. Two ids that agree in that and in
 * their tag may use each other's entries. */
INLINE uint32_t *id_table_entry(const id_table *table, uint64_t hash, uint32_t place, int ignored_bits) {
    for (id_probe probe = id_table_probe(table, hash);;) {
        uint32_t *entry = id_probe_next(table, &probe);
        ASSUME(entry != NULL);
        if ((*entry ^ place) >> ignored_bits == 0) return entry;
    }
}

/* `entry` is from id_table_entry(). */
void id_table_remove(id_table *table, uint64_t hash, const uint32_t *entry);
