#include "base/hash_chains.h"

static void link_in(const hash_chains *table, chain_link *link) {
    LIST_INSERT_HEAD(&table->buckets[link->hash & (table->bucket_count - 1)], link, in_bucket);
}

static znear_status grow(hash_chains *table) {
    hash_chains larger = {.bucket_count = MAX(4 * table->bucket_count, 16), .count = table->count};
    larger.buckets = znear_calloc(larger.bucket_count, sizeof(chain));
    if (larger.buckets == NULL) return FAIL_MEMORY();
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (chain_link *link = LIST_FIRST(&table->buckets[i]), *next; link != NULL; link = next) {
            next = LIST_NEXT(link, in_bucket);
            link_in(&larger, link);
        }
    }
    znear_free(table->buckets);
    *table = larger;
    return ZNEAR_OK;
}

znear_status hash_chains_add(hash_chains *table, chain_link *link, uint64_t hash) {
    if (2 * table->count >= table->bucket_count) TRY(grow(table));
    link->hash = hash;
    link_in(table, link);
    table->count++;
    return ZNEAR_OK;
}
