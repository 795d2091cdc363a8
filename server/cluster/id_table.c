#include "cluster/id_table.h"

#include "cluster/nats/connection.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

static id_entry **bucket_of(const id_table *table, uint64_t id) {
    return &table->buckets[XXH3_64bits_withSeed(&id, sizeof id, table->seed) & (table->bucket_count - 1)];
}

static void insert(id_table *table, id_entry *entry) {
    id_entry **bucket = bucket_of(table, entry->id);
    entry->next = *bucket;
    *bucket = entry;
    table->count++;
}

static bool grow(id_table *table) {
    id_table larger = {.bucket_count = MAX(2 * table->bucket_count, 4), .seed = random_id()};
    larger.buckets = znear_calloc(larger.bucket_count, sizeof(id_entry *));
    if (larger.buckets == NULL) return false;
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (id_entry *each = table->buckets[i], *next; each != NULL; each = next) {
            next = each->next;
            insert(&larger, each);
        }
    }
    znear_free(table->buckets);
    *table = larger;
    return true;
}

bool id_table_add(id_table *table, id_entry *entry) {
    if (table->count == table->bucket_count && !grow(table)) return false;
    insert(table, entry);
    return true;
}

void id_table_remove(id_table *table, id_entry *entry) {
    id_entry **place = bucket_of(table, entry->id);
    while (*place != entry) place = &(*place)->next;
    *place = entry->next;
    table->count--;
}

id_entry *id_table_find(const id_table *table, uint64_t id) {
    id_entry *found = table->count > 0 ? *bucket_of(table, id) : NULL;
    while (found != NULL && found->id != id) found = found->next;
    return found;
}
