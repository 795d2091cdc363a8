#include "records/id_table.h"

static const size_t MAX_POINTS = 2000000000;

static void id_table_clear(id_table *table) {
    memset(table->buckets, 0, id_table_bytes(table));
    table->count = 0;
}

static size_t buckets_for(size_t held, size_t more_ids) {
    size_t count = held + more_ids;
    /* A large table grows by less, since its memory matters more than the refilling. */
    size_t grown = held + (held < 1 << 19 ? held : held / 3);
    return MAX(count + count / 4, grown) / BUCKET_LOAD + 2;
}

size_t id_table_bytes_for(size_t held, size_t more_ids) {
    return buckets_for(held, more_ids) * sizeof(id_bucket);
}

static bool resize(id_table *table, size_t bucket_count) {
    id_table made = {allocate_large(bucket_count * sizeof(id_bucket)), bucket_count};
    if (made.buckets == NULL) return false;
    znear_free(table->buckets);
    id_table_clear(&made);
    *table = made;
    return true;
}

znear_status id_table_replace(id_table *table, size_t more_ids) {
    if (table->count + more_ids > MAX_POINTS)
        return FAIL(ZNEAR_ELIMIT, "an index holds at most %zu points", MAX_POINTS);
    return resize(table, buckets_for(table->count, more_ids)) ? ZNEAR_OK : FAIL_MEMORY();
}

void id_table_reset(id_table *table, size_t bucket_count) {
    if (bucket_count == table->bucket_count || !resize(table, bucket_count)) id_table_clear(table);
}

void id_table_remove(id_table *table, uint64_t hash, const uint32_t *entry) {
    id_bucket *holder = table->buckets + (size_t)((const char *)entry - (char *)table->buckets) / sizeof(id_bucket);
    for (id_bucket *passed = id_table_home(table, hash); passed != holder; passed = id_table_after(table, passed))
        bucket_count_spilled(passed, id_tag(hash), -1);
    holder->tags[entry - holder->places] = 0;
    table->count--;
}
