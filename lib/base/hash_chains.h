/* A hash table of links that lie in their owners. Several may have one key, and each is removed in constant time. */
#pragma once

#include <sys/queue.h>

#include "base/base.h"

/* The struct that has `member` at this address. */
#define OWNER_OF(address, type, member) ((type *)((char *)(address)-offsetof(type, member)))

typedef struct chain_link {
    LIST_ENTRY(chain_link) in_bucket;
    uint64_t hash;
} chain_link;

typedef LIST_HEAD(chain, chain_link) chain;

/* Starts as {0}; release it with znear_free(table.buckets). */
typedef struct hash_chains {
    chain *buckets;
    size_t bucket_count, count;
} hash_chains;

/* A failure changes nothing. */
znear_status hash_chains_add(hash_chains *table, chain_link *link, uint64_t hash);

INLINE void hash_chains_remove(hash_chains *table, chain_link *link) {
    LIST_REMOVE(link, in_bucket);
    table->count--;
}

INLINE chain_link *chain_seek(chain_link *from, uint64_t hash) {
    while (from != NULL && from->hash != hash) from = LIST_NEXT(from, in_bucket);
    return from;
}

/* These two go through the links with one hash, and end with NULL. */
INLINE chain_link *hash_chains_first(const hash_chains *table, uint64_t hash) {
    return table->count > 0 ? chain_seek(LIST_FIRST(&table->buckets[hash & (table->bucket_count - 1)]), hash) : NULL;
}

INLINE chain_link *hash_chains_next(const chain_link *link) {
    return chain_seek(LIST_NEXT(link, in_bucket), link->hash);
}
