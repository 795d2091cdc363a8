#include "join.h"

#include <assert.h>

#include "encode.h"
#include "guarantee.h"

/* Copies `count` items to place `at` of an array of `total`, which it makes, zeroed, when first there is any. */
static void *join_array(arena *arena, const void *array, size_t total, size_t at, const void *items, size_t count,
                        size_t size) {
    char *room = (char *)array;
    if (items == NULL || count == 0) return room;
    if (room == NULL && (room = arena_allocate(arena, total * size)) != NULL) memset(room, 0, total * size);
    if (room != NULL) memcpy(room + at * size, items, count * size);
    return room;
}

#define JOIN(to, from, member, total, at, count)                                                                       \
    ((to)->member = join_array(arena, (to)->member, total, at, (from)->member, count, sizeof *(to)->member))

static void copy_texts(arena *arena, const znear_client_text *joined, size_t count) {
    znear_client_text *texts = (znear_client_text *)joined;
    for (size_t i = 0; texts != NULL && i < count; i++)
        texts[i].bytes = texts[i].size > 0 ? arena_copy(arena, texts[i].bytes, texts[i].size + 1) : "";
}

/* Fields are only ever added, so the last part has them all; rows from before a field existed lack it. */
static void join_column(arena *arena, const decoded_reply *parts, size_t count, size_t which, size_t rows,
                        znear_client_column *column) {
    const char *name = parts[count - 1].reply.columns[which].name;
    *column = (znear_client_column){.name = arena_copy(arena, name, strlen(name) + 1)};
    uint8_t *absent = arena_allocate(arena, rows);
    for (size_t i = 0, at = 0; absent != NULL && i < count; at += parts[i++].reply.count) {
        const znear_client_reply *part = &parts[i].reply;
        memset(absent + at, which >= part->column_count, part->count);
        if (which >= part->column_count) continue;
        const znear_client_column *piece = &part->columns[which];
        JOIN(column, piece, ints, rows, at, part->count);
        JOIN(column, piece, doubles, rows, at, part->count);
        JOIN(column, piece, texts, rows, at, part->count);
        if (piece->absent != NULL) memcpy(absent + at, piece->absent, part->count);
    }
    column->absent = absent != NULL && memchr(absent, 1, rows) != NULL ? absent : NULL;
    copy_texts(arena, column->texts, rows);
    if (column->ints == NULL || column->doubles == NULL) return;
    for (size_t row = 0; row < rows; row++) /* The field widened between two parts. */
        if (column->ints[row] != 0) ((double *)column->doubles)[row] = (double)column->ints[row];
    column->ints = NULL;
}

/* The joined rows still point into their parts, so they go through a message, which copies them. */
static status copy_regions(arena *arena, znear_client_reply *all) {
    if (all->regions == NULL || arena->failed) return ZNEAR_CLIENT_OK;
    if (check_row_regions(all->regions, all->count) == ZNEAR_CLIENT_INVALID)
        return FAIL(UNAVAILABLE, "the zone set was replaced during the batch");
    const Znear__Regions *message = encode_row_regions(all->regions, all->count, arena);
    if (message != NULL) decode_row_regions(message, all->count, arena, &all->regions);
    return ZNEAR_CLIENT_OK;
}

status replies_join(const decoded_reply *parts, size_t count, decoded_reply *joined) {
    assert(count > 0);
    arena *arena = &joined->arena;
    znear_client_reply *all = &joined->reply;
    arena_reset(arena, SIZE_MAX);
    *all = (znear_client_reply){.request = parts[count - 1].reply.request,
                                .column_count = parts[count - 1].reply.column_count};
    for (size_t i = 0; i < count; i++) {
        all->count += parts[i].reply.count;
        all->query_count += parts[i].reply.query_count;
    }

    for (size_t i = 0, row = 0, query = 0; i < count; i++) {
        const znear_client_reply *part = &parts[i].reply;
        size_t dimension = part->points.dimension;
        if (dimension != 0 && all->points.dimension == 0)
            all->points = (znear_client_points){NULL, all->count, dimension, part->points.geo};
        if (dimension != 0 && dimension != all->points.dimension)
            return FAIL(UNAVAILABLE, "the index was replaced during the batch");
        JOIN(all, part, counts, all->query_count, query, part->query_count);
        JOIN(all, part, ids, all->count, row, part->count);
        JOIN(all, part, text_ids, all->count, row, part->count);
        JOIN(all, part, distances, all->count, row, part->count);
        JOIN(all, part, inside, all->count, row, part->count);
        JOIN(all, part, halfspaces, all->count, row, part->count);
        JOIN(all, part, expires_at, all->count, row, part->count);
        JOIN(all, part, regions, all->count, row, part->count);
        JOIN(all, part, points.values, all->count * dimension, row * dimension, part->count * dimension);
        all->blocks_examined += part->blocks_examined;
        all->points_examined += part->points_examined;
        all->exact_path += part->exact_path;
        guarantee_join(&all->guarantee, &all->bound, part);
        row += part->count;
        query += part->query_count;
    }
    copy_texts(arena, all->text_ids, all->count);
    TRY(copy_regions(arena, all));
    znear_client_column *columns =
        all->column_count > 0 ? ARENA_ARRAY(arena, znear_client_column, all->column_count) : NULL;
    for (size_t i = 0; columns != NULL && i < all->column_count; i++)
        join_column(arena, parts, count, i, all->count, &columns[i]);
    all->columns = columns;
    return arena->failed ? FAIL_MEMORY() : ZNEAR_CLIENT_OK;
}
