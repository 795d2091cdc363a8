/* The calls that split work too large for one frame or one time-out, and join the replies. */
#include <sys/param.h>

#include "client.h"
#include "encode.h"
#include "join.h"

static znear_client_points slice_points(znear_client_points all, size_t first, size_t count) {
    if (all.count > 0) {
        if (all.values != NULL) all.values += first * points_dimension(all);
        if (all.floats != NULL) all.floats += first * points_dimension(all);
        all.count = count;
    }
    return all;
}

static znear_client_ids slice_ids(znear_client_ids all, size_t first, size_t count) {
    if (all.numbers != NULL) {
        all.numbers += first;
        all.count = count;
    }
    if (all.texts != NULL) {
        all.texts += first;
        all.count = count;
    }
    return all;
}

/* A read of `count` queries, ids, points or rays, any run of which can be asked alone. */
typedef struct split_request {
    const char *index;
    size_t count, step;
    Znear__Request (*encode_part)(const struct split_request *read, size_t first, size_t count, arena *arena);
    const znear_client_query *query;
    znear_client_ids ids;
    const znear_client_select *select;
    znear_client_points vectors, origin;
    const znear_client_locate_query *locate;
} split_request;

static Znear__Request nearest_part(const split_request *read, size_t first, size_t count, arena *arena) {
    znear_client_query part = *read->query;
    part.from = slice_points(part.from, first, count);
    return REQUEST(NEAREST, nearest, encode_query(&part, arena));
}

static Znear__Request get_part(const split_request *read, size_t first, size_t count, arena *arena) {
    return REQUEST(GET, get, encode_get(slice_ids(read->ids, first, count), read->select, arena));
}

static Znear__Request locate_part(const split_request *read, size_t first, size_t count, arena *arena) {
    znear_client_locate_query part = *read->locate;
    part.points = slice_points(part.points, first, count);
    return REQUEST(LOCATE, locate, encode_locate(&part, arena));
}

static Znear__Request contains_part(const split_request *read, size_t first, size_t count, arena *arena) {
    Znear__Points *points = encode_points(slice_points(read->vectors, first, count), arena);
    return REQUEST(CONTAINS, contains, points != NULL ? points : NEW_MESSAGE(arena, Points, POINTS));
}

static Znear__Request shoot_part(const split_request *read, size_t first, size_t count, arena *arena) {
    return REQUEST(SHOOT, shoot, encode_rays(read->origin, slice_points(read->vectors, first, count), arena));
}

static status read_part(znear_client *client, const split_request *read, size_t first, size_t count,
                        znear_client_out reply) {
    Znear__Request request = read->encode_part(read, first, count, client_begin(client));
    return client_call(client, read->index, &request, reply);
}

/* Before any part has been timed, the dimension is the best guide to the cost of a search. */
static size_t first_step(const split_request *read) {
    enum { FIRST_WORK = 1 << 21 };

    size_t dimension = read->query != NULL ? MAX(points_dimension(read->query->from), 1) : 1;
    return MIN(read->step, FIRST_WORK / dimension / dimension + 1);
}

/* Whether to retry a refused request in halves. Lack of memory for only a few rows means that the server is full. */
static bool may_fit_in_halves(status refusal, size_t rows) {
    enum { FEW_ROWS = 256 };

    return (refusal == ZNEAR_CLIENT_LIMIT && rows > 1) || (refusal == ZNEAR_CLIENT_NO_MEMORY && rows > FEW_ROWS);
}

/* How many rows to ask for next, so that a part takes a small share of the time-out. */
static size_t timely_step(const znear_client *client, size_t last_count, int64_t last_ms) {
    enum { LONGEST_MS = 1000, SHARE = 8 };

    return last_count * MIN(client->timeout_ms / SHARE, LONGEST_MS) / (size_t)(last_ms + 1) + 1;
}

/* Text makes the size of an answer unknown until it is asked for, so a part that is refused is halved. */
static status read_parts(znear_client *client, const split_request *read, size_t most, bytes *parts) {
    for (size_t first = 0, step = first_step(read); first < read->count;) {
        size_t count = MIN(MIN(step, most), read->count - first);
        int64_t start = now_ms();
        status result = read_part(client, read, first, count, NULL);
        if (may_fit_in_halves(result, count)) {
            most = count / 2;
            continue;
        }
        step = timely_step(client, count, now_ms() - start);
        if (result != ZNEAR_CLIENT_OK && first > 0)
            set_client_error("counting from row %zu, %s", first, znear_client_error());
        TRY(result);
        bytes_append(parts, &client->held, sizeof client->held);
        if (parts->failed) return FAIL_MEMORY();
        client->held = (decoded_reply){0};
        first += count;
    }
    return ZNEAR_CLIENT_OK;
}

static status read_split(znear_client *client, const split_request *read, size_t step) {
    bytes parts = {0};
    status result = read_parts(client, read, step, &parts);
    decoded_reply *held = (decoded_reply *)parts.data;
    size_t count = parts.size / sizeof *held;
    if (result == ZNEAR_CLIENT_OK) result = replies_join(held, count, &client->held);
    for (size_t i = 0; i < count; i++) arena_release(&held[i].arena);
    bytes_release(&parts);
    return result;
}

static status read_whole(znear_client *client, const split_request *read, znear_client_out reply) {
    if (read->count <= 1 || reply == ZNEAR_LATER) return read_part(client, read, 0, read->count, reply);
    decoded_reply earlier = client->held; /* The arguments may point into it, and may be needed more than once. */
    client->held = (decoded_reply){0};
    bool tries_whole = read->count <= first_step(read);
    status result = tries_whole ? read_part(client, read, 0, read->count, NULL) : read_split(client, read, read->step);
    if (tries_whole && may_fit_in_halves(result, read->count)) result = read_split(client, read, read->count / 2);
    arena_release(&earlier.arena);
    if (reply != NULL) *reply = result == ZNEAR_CLIENT_OK ? &client->held.reply : NULL;
    return result;
}

status znear_client_nearest(znear_client *client, const char *index, const znear_client_query *query,
                            znear_client_out reply) {
    TRY(check_query(query));
    size_t step = MAX_ROWS / (query->k != 0 ? query->k : DEFAULT_K);
    return read_whole(client, &(split_request){index, query->from.count, MAX(step, 1), nearest_part, query}, reply);
}

status znear_client_get(znear_client *client, const char *index, znear_client_ids ids,
                        const znear_client_select *select, znear_client_out reply) {
    return read_whole(client, &(split_request){index, ids.count, MAX_ROWS, get_part, .ids = ids, .select = select},
                      reply);
}

status znear_client_locate(znear_client *client, const char *zones, const znear_client_locate_query *query,
                           znear_client_out reply) {
    TRY(check_points(query->points));
    TRY(check_filter(&query->where));
    return read_whole(client, &(split_request){zones, query->points.count, MAX_ROWS, locate_part, .locate = query},
                      reply);
}

status znear_client_contains(znear_client *client, const char *name, znear_client_points points,
                             znear_client_out reply) {
    TRY(check_points(points));
    return read_whole(client, &(split_request){name, points.count, MAX_ROWS, contains_part, .vectors = points}, reply);
}

status znear_client_shoot(znear_client *client, const char *name, znear_client_points origin,
                          znear_client_points directions, znear_client_out reply) {
    TRY(check_points(origin));
    TRY(check_points(directions));
    if (origin.count != 1 || origin.geo) return FAIL(INVALID, "rays start from one point, given as coordinates");
    split_request read = {name, directions.count, MAX_ROWS, shoot_part, .vectors = directions, .origin = origin};
    return read_whole(client, &read, reply);
}

static status write_part(znear_client *client, const char *index, const znear_client_change *change, size_t first,
                         size_t count, znear_client_column *columns) {
    znear_client_change part = *change;
    part.ids = slice_ids(part.ids, first, count);
    part.points = slice_points(part.points, first, count);
    part.if_at = slice_points(part.if_at, first, count);
    part.regions.centres = slice_points(part.regions.centres, first, count);
    part.regions.lows = slice_points(part.regions.lows, first, count);
    part.regions.highs = slice_points(part.regions.highs, first, count);
    if (part.regions.radii != NULL) part.regions.radii += first;
    if (part.row_regions != NULL) part.row_regions += first;
    if (part.expires_at != NULL) part.expires_at += first;
    part.columns = columns;
    for (size_t i = 0; i < part.column_count; i++) {
        znear_client_column *column = &columns[i];
        *column = change->columns[i];
        if (column->ints != NULL) column->ints += first;
        if (column->doubles != NULL) column->doubles += first;
        if (column->texts != NULL) column->texts += first;
        if (column->absent != NULL) column->absent += first;
    }
    return znear_client_write(client, index, &part, 1, NULL);
}

static status write_parts(znear_client *client, const char *index, const znear_client_change *change, size_t rows,
                          size_t *done) {
    enum { BULK_ROWS = 1 << 17 }; /* enough to load in order, and few enough not to hold up other writers for long */

    znear_client_column *columns = calloc(change->column_count + 1, sizeof *columns);
    if (columns == NULL) return FAIL_MEMORY();
    decoded_reply earlier = client->held; /* The change may point into it. */
    client->held = (decoded_reply){0};
    status result = ZNEAR_CLIENT_OK;
    for (size_t step = BULK_ROWS; result == ZNEAR_CLIENT_OK && *done < rows;) {
        size_t count = MIN(step, rows - *done);
        result = write_part(client, index, change, *done, count, columns);
        if (result == ZNEAR_CLIENT_OK) *done += count;
        if (may_fit_in_halves(result, count)) {
            step = count / 2;
            result = ZNEAR_CLIENT_OK;
        }
    }
    if (result != ZNEAR_CLIENT_OK && *done > 0)
        set_client_error("counting from row %zu, %s", *done, znear_client_error());
    arena_release(&earlier.arena);
    free(columns);
    return result;
}

/* Polygons share their arrays, so they are given a list each, which can be sliced. */
static status write_polygons(znear_client *client, const char *index, const znear_client_change *change, size_t *done) {
    arena memory = {.budget = SIZE_MAX};
    znear_client_change by_row = *change;
    by_row.regions = (znear_client_regions){0};
    const Znear__Regions *message = encode_regions(&change->regions, &memory);
    bool is_split = !memory.failed && decode_row_regions(message, change->ids.count, &memory, &by_row.row_regions);
    status result = memory.failed ? FAIL_MEMORY()
                    : is_split    ? write_parts(client, index, &by_row, change->ids.count, done)
                                  : FAIL(INVALID, "a bulk write of polygons needs an id for each, and ends that rise");
    arena_release(&memory);
    return result;
}

status znear_client_bulk(znear_client *client, const char *index, const znear_client_change *change, size_t *done) {
    const znear_client_regions *regions = &change->regions;
    *done = 0;
    TRY(check_change(change));
    size_t rows = change_rows(change), zones = regions_count(regions);
    if (rows == 0) return znear_client_write(client, index, change, 1, NULL);
    if (zones > 0 &&
        (zones != rows || regions->highs.count != regions->lows.count || regions->outside || regions->eps != 0))
        return FAIL(INVALID, "each zone needs one region, with no `outside` or eps");
    if (regions->polygons.vertices.count > 0) return write_polygons(client, index, change, done);
    return write_parts(client, index, change, rows, done);
}
