#include "records/id_table.h"

static const size_t MAX_POINTS = 2000000000;

void id_table_clear(id_table *table) {
    memset(table->buckets, 0, id_table_bytes(table));
    table->count = 0;
}

znear_status id_table_replace(id_table *table, size_t more_ids) {
    size_t count = table->count + more_ids;
    if (count > MAX_POINTS) return FAIL(ZNEAR_ELIMIT, "an index holds at most %zu points", MAX_POINTS);
    /* A large table grows by less, since its memory matters more than the refilling. */
    size_t grown = table->count + (table->count < 1 << 19 ? table->count : table->count / 3);
    id_table made = {.bucket_count = MAX(count + count / 4, grown) / BUCKET_LOAD + 2};
    made.buckets = allocate_large(id_table_bytes(&made));
    if (made.buckets == NULL) return FAIL_MEMORY();
    id_table_clear(&made);
    free_large(table->buckets, id_table_bytes(table));
    *table = made;
    return ZNEAR_OK;
}

void id_table_remove(id_table *table, uint64_t hash, const uint32_t *entry) {
    id_bucket *holder = table->buckets + (size_t)((const char *)entry - (char *)table->buckets) / sizeof(id_bucket);
    for (id_bucket *passed = id_table_home(table, hash); passed != holder; passed = id_table_after(table, passed))
        passed->spilled--;
    holder->tags[entry - holder->places] = 0;
    table->count--;
}
