/* A hash table of entries that lie in their owners, by a 64-bit id. */
#pragma once

#include <stddef.h>

#include "base/base.h"

/* The struct that has `member` at this address. */
#define CONTAINER_OF(address, type, member) ((type *)((char *)(address)-offsetof(type, member)))

typedef struct id_entry {
    struct id_entry *next;
    uint64_t id;
} id_entry;

/* Starts as {0}; release it with znear_free(table.buckets). */
typedef struct id_table {
    id_entry **buckets;
    size_t bucket_count, count;
    uint64_t seed; /* random, since clients choose ids */
} id_table;

/* False, changing nothing, if memory ran out. */
bool id_table_add(id_table *table, id_entry *entry);

void id_table_remove(id_table *table, id_entry *entry);

/* NULL if there is none. */
id_entry *id_table_find(const id_table *table, uint64_t id);
