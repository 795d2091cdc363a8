#include "cluster/write/partition.h"

#include <assert.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

/* Stored data depends on this hash, so it can never change. */
size_t shard_of(znear_ids ids, size_t row, size_t shards) {
    assert(shards >= 1 && shards <= MAX_SHARDS);
    uint64_t hash = ids.texts != NULL ? XXH3_64bits(ids.texts[row].bytes, ids.texts[row].size)
                                      : XXH3_64bits(&ids.numbers[row], sizeof *ids.numbers);
    return (hash >> 32) * shards >> 32;
}

uint8_t *partition_rows(const mutation *write, size_t shards, arena *arena, shard_set *touched) {
    uint8_t *row_shards = ARENA_ARRAY(arena, uint8_t, mutation_rows(write) + 1), *row_shard = row_shards;
    *touched = 0;
    for (const znear_change *change = write->changes;
         row_shards != NULL && change != write->changes + write->change_count; change++) {
        if (change->action == ZNEAR_DELETE_WHERE) *touched = UINT64_MAX >> (64 - shards);
        for (size_t row = 0; row < change->count; row++) {
            *row_shard = change_lacks_ids(change) ? 0 : (uint8_t)shard_of(change->ids, row, shards);
            *touched |= only_shard(*row_shard++);
        }
    }
    if (*touched == 0) *touched = only_shard(0);
    return row_shards;
}

typedef struct row_picker {
    arena *arena;
    const uint32_t *rows;
    size_t count;
} row_picker;

static inline const void *pick(const row_picker *row_picker, const void *items, size_t size) {
    char *picked = items != NULL ? arena_allocate(row_picker->arena, row_picker->count * size) : NULL;
    for (size_t i = 0; picked != NULL && i < row_picker->count; i++)
        memcpy(picked + i * size, (const char *)items + row_picker->rows[i] * size, size);
    return picked;
}

#define PICK(row_picker, array) ((array) = pick(row_picker, array, sizeof *(array)))

static void pick_change(const row_picker *row_picker, size_t dimension, znear_change *change) {
    change->count = row_picker->count;
    PICK(row_picker, change->ids.numbers);
    PICK(row_picker, change->ids.texts);
    PICK(row_picker, change->expires_at);
    PICK(row_picker, change->row_regions);
    change->points = pick(row_picker, change->points, dimension * sizeof(double));
    change->if_at = pick(row_picker, change->if_at, dimension * sizeof(double));
    if (change->column_count == 0) return;
    znear_column *columns = arena_copy(row_picker->arena, change->columns, change->column_count * sizeof *columns);
    for (size_t i = 0; columns != NULL && i < change->column_count; i++) {
        znear_column *column = &columns[i];
        PICK(row_picker, column->ints);
        PICK(row_picker, column->doubles);
        PICK(row_picker, column->texts);
        PICK(row_picker, column->absent);
    }
    change->columns = columns;
}

bool partition_extract(const mutation *write, const uint8_t *row_shards, size_t shard, arena *arena, mutation *part) {
    *part = *write;
    part->changes = ARENA_ARRAY(arena, znear_change, write->change_count + 1);
    part->change_count = 0;
    uint32_t *rows = ARENA_ARRAY(arena, uint32_t, mutation_rows(write) + 1);
    for (const znear_change *change = write->changes; !arena->failed && change != write->changes + write->change_count;
         row_shards += change++->count) {
        size_t count = 0;
        for (uint32_t row = 0; row < change->count; row++) {
            rows[count] = row;
            count += row_shards[row] == shard;
        }
        if (count == 0 && change->action != ZNEAR_DELETE_WHERE) continue;
        znear_change *kept = &part->changes[part->change_count++];
        *kept = *change;
        if (count < change->count) pick_change(&(row_picker){arena, rows, count}, write->dimension, kept);
    }
    return !arena->failed;
}
