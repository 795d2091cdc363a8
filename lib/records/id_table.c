#include "records/id_table.h"

static const size_t MAX_POINTS = 2000000000;

void id_table_clear(id_table *table) {
    memset(table->entries, 0, id_table_bytes(table));
    table->count = 0;
}

void id_table_add(id_table *table, uint64_t hash, uint32_t place) {
    size_t at = id_table_home(table, hash);
    while (table->entries[at].place != 0) at = id_table_after(table, at);
    table->entries[at] = (id_entry){(uint32_t)hash, place};
    table->count++;
}

znear_status id_table_grow(id_table *table, size_t count) {
    if (count > MAX_POINTS) return FAIL(ZNEAR_ELIMIT, "an index holds at most %zu points", MAX_POINTS);
    id_table old = *table, grown = {.capacity = MAX(count + count * 2 / 5, old.capacity + old.capacity / 2) + 16};
    grown.entries = allocate_large(id_table_bytes(&grown));
    if (grown.entries == NULL) return FAIL_MEMORY();
    id_table_clear(&grown);
    for (size_t at = 0; at < old.capacity; at++)
        if (old.entries[at].place != 0) id_table_add(&grown, old.entries[at].hash, old.entries[at].place);
    free(old.entries);
    *table = grown;
    return ZNEAR_OK;
}

/* Two ids with one hash in one place have equal entries, so either will do. */
static size_t entry_of(const id_table *table, uint64_t hash, uint32_t place) {
    size_t at = id_table_home(table, hash);
    while (table->entries[at].hash != (uint32_t)hash || table->entries[at].place != place)
        at = id_table_after(table, at);
    return at;
}

void id_table_move(id_table *table, uint64_t hash, uint32_t from, uint32_t to) {
    table->entries[entry_of(table, hash, from)].place = to;
}

void id_table_remove(id_table *table, uint64_t hash, uint32_t place) {
    id_entry *entries = table->entries;
    size_t hole = entry_of(table, hash, place);
    /* Later entries close the gap unless their home lies past it; unsigned differences measure round the end. */
    for (size_t at = id_table_after(table, hole); entries[at].place != 0; at = id_table_after(table, at)) {
        if (at - id_table_home(table, entries[at].hash) < at - hole) continue;
        entries[hole] = entries[at];
        hole = at;
    }
    entries[hole] = (id_entry){0};
    table->count--;
}
