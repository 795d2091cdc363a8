/* A reply with rows is written straight from the engine's columns. The bytes are those that protobuf-c would write,
 * which would take longer than the search. One set of functions both measures and writes, so the two cannot disagree.
 */
#include "frames/frame_sink.h"

#include "api/zone_regions.h"
#include "floats.h"
#include "varint.h"

#define ALWAYS_INLINE static inline __attribute__((always_inline))

/* Field numbers, as in znear.proto. */
enum { REPLY_ID = 1, REPLY_MORE = 2, REPLY_ROWS = 4, REPLY_WRITTEN = 5, REPLY_EVENTS = 12 };

enum { EVENTS_KINDS = 1, EVENTS_CAUSES, EVENTS_ROWS, EVENTS_ZONES, EVENTS_TEXT_ZONES, EVENTS_SYNCED, EVENTS_PARTIAL };

enum { POINTS_COORDINATES = 1, POINTS_DIMENSION, POINTS_LAT, POINTS_LON, POINTS_FLOATS };

enum { COLUMN_NAME = 1, COLUMN_INTS, COLUMN_DOUBLES, COLUMN_TEXTS, COLUMN_ABSENT };

enum {
    ROWS_COUNTS = 1,
    ROWS_FIRST_QUERY,
    ROWS_IDS,
    ROWS_TEXT_IDS,
    ROWS_DISTANCES,
    ROWS_POINTS,
    ROWS_COLUMNS,
    ROWS_EXPIRES_AT,
    ROWS_AFTER,
    ROWS_BLOCKS_EXAMINED,
    ROWS_POINTS_EXAMINED,
    ROWS_EXACT_PATH,
    ROWS_GUARANTEE,
    ROWS_BOUND,
    ROWS_BLOCK_LOWS,
    ROWS_BLOCK_HIGHS,
    ROWS_SOURCES,
    ROWS_TEXT_SOURCES,
    ROWS_REGIONS,
};

typedef struct encoder {
    bool writes; /* else it only adds to `size` */
    uint8_t *start;
    size_t size;
} encoder;

ALWAYS_INLINE void put_varint(encoder *out, uint64_t value) {
    if (out->writes)
        out->size = (size_t)(varint_write(out->start + out->size, value) - out->start);
    else
        out->size += value < 0x80 ? 1 : varint_size(value);
}

ALWAYS_INLINE void put_raw(encoder *out, const void *bytes, size_t size) {
    if (out->writes && size > 0) memcpy(out->start + out->size, bytes, size);
    out->size += size;
}

ALWAYS_INLINE void put_length(encoder *out, unsigned field, size_t length) {
    put_varint(out, field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    put_varint(out, length);
}

/* Zeros and empty lists are left out. */

ALWAYS_INLINE void put_number(encoder *out, unsigned field, uint64_t value) {
    if (value == 0) return;
    put_varint(out, field << 3 | PROTOBUF_C_WIRE_TYPE_VARINT);
    put_varint(out, value);
}

ALWAYS_INLINE void put_double(encoder *out, unsigned field, double value) {
    if (value == 0) return;
    put_varint(out, field << 3 | PROTOBUF_C_WIRE_TYPE_64BIT);
    put_raw(out, &value, sizeof value);
}

ALWAYS_INLINE void put_bytes(encoder *out, unsigned field, const void *bytes, size_t size) {
    if (size == 0) return;
    put_length(out, field, size);
    put_raw(out, bytes, size);
}

/* `words` is NULL, or an array of 64-bit numbers. */
ALWAYS_INLINE void put_words(encoder *out, unsigned field, const void *words, size_t first, size_t count) {
    if (words != NULL) put_bytes(out, field, (const uint64_t *)words + first, count * sizeof(uint64_t));
}

ALWAYS_INLINE void put_texts(encoder *out, unsigned field, const znear_text *texts, size_t first, size_t count) {
    for (size_t i = first; texts != NULL && i < first + count; i++) {
        put_length(out, field, texts[i].size);
        put_raw(out, texts[i].bytes, texts[i].size);
    }
}

/* Puts a nested message, which `put_body` writes from the other arguments. */
#define PUT_MESSAGE(out, field, put_body, ...)                                                                         \
    do {                                                                                                               \
        encoder measured = {0};                                                                                        \
        put_body(&measured, __VA_ARGS__);                                                                              \
        put_length(out, field, measured.size);                                                                         \
        if ((out)->writes)                                                                                             \
            put_body(out, __VA_ARGS__);                                                                                \
        else                                                                                                           \
            (out)->size += measured.size;                                                                              \
    } while (0)

ALWAYS_INLINE void put_counts(encoder *out, const uint32_t *counts, size_t count) {
    for (size_t i = 0; i < count; i++) put_varint(out, counts[i]);
}

ALWAYS_INLINE void put_floats(encoder *out, unsigned field, const double *values, size_t count) {
    put_length(out, field, count * sizeof(float));
    if (out->writes) floats_from_doubles(out->start + out->size, values, count);
    out->size += count * sizeof(float);
}

ALWAYS_INLINE void put_points(encoder *out, const double *points, size_t count, row_shape shape) {
    if (!shape.geo) {
        bool as_floats = shape.floats && count > 0 && are_floats(points, count * shape.dimension);
        if (!as_floats) put_words(out, POINTS_COORDINATES, points, 0, count * shape.dimension);
        put_number(out, POINTS_DIMENSION, shape.dimension);
        if (as_floats) put_floats(out, POINTS_FLOATS, points, count * shape.dimension);
    }
    for (size_t axis = 0; shape.geo && count > 0 && axis < 2; axis++) {
        put_length(out, axis == 0 ? POINTS_LAT : POINTS_LON, count * sizeof *points);
        for (size_t i = 0; i < count; i++) put_raw(out, &points[2 * i + axis], sizeof *points);
    }
}

ALWAYS_INLINE void put_column(encoder *out, const znear_column *column, size_t first, size_t count) {
    put_bytes(out, COLUMN_NAME, column->name.bytes, column->name.size);
    if (column->type == ZNEAR_INT) put_words(out, COLUMN_INTS, column->ints, first, count);
    if (column->type == ZNEAR_DOUBLE) put_words(out, COLUMN_DOUBLES, column->doubles, first, count);
    if (column->type == ZNEAR_TEXT) put_texts(out, COLUMN_TEXTS, column->texts, first, count);
    if (column->absent != NULL && memchr(column->absent + first, 1, count) != NULL)
        put_bytes(out, COLUMN_ABSENT, column->absent + first, count);
}

ALWAYS_INLINE void put_rows(encoder *out, const znear_results *results, row_span span, row_shape shape) {
    size_t first = span.first_row, count = span.row_count;
    if (span.query_count > 0)
        PUT_MESSAGE(out, ROWS_COUNTS, put_counts, results->counts + span.first_query, span.query_count);
    put_number(out, ROWS_FIRST_QUERY, results->first_query);
    put_words(out, ROWS_IDS, results->ids, first, count);
    put_texts(out, ROWS_TEXT_IDS, results->text_ids, first, count);
    put_words(out, ROWS_DISTANCES, results->distances, first, count);
    if (results->points != NULL)
        PUT_MESSAGE(out, ROWS_POINTS, put_points, results->points + first * shape.dimension, count, shape);
    bool totals = results->ids == NULL && results->text_ids == NULL; /* Their columns have a row for each query. */
    for (size_t i = 0; i < results->column_count; i++)
        PUT_MESSAGE(out, ROWS_COLUMNS, put_column, &results->columns[i], first, totals ? span.query_count : count);
    put_words(out, ROWS_EXPIRES_AT, results->expires_at, first, count);
    put_bytes(out, ROWS_AFTER, results->after.bytes, results->after.size);
    if (shape.stats) {
        put_number(out, ROWS_BLOCKS_EXAMINED, results->blocks_examined);
        put_number(out, ROWS_POINTS_EXAMINED, results->points_examined);
        put_number(out, ROWS_EXACT_PATH, results->exact_path);
    }
    put_number(out, ROWS_GUARANTEE, results->guarantee);
    put_double(out, ROWS_BOUND, results->bound);
    if (results->block_count > 0) {
        PUT_MESSAGE(out, ROWS_BLOCK_LOWS, put_points, results->block_lows, results->block_count, shape);
        PUT_MESSAGE(out, ROWS_BLOCK_HIGHS, put_points, results->block_highs, results->block_count, shape);
    }
    put_words(out, ROWS_SOURCES, results->sources.numbers, span.first_query, span.query_count);
    put_texts(out, ROWS_TEXT_SOURCES, results->sources.texts, span.first_query, span.query_count);
}

ALWAYS_INLINE void put_head(encoder *out, reply_target to, unsigned field, size_t result_size) {
    put_number(out, REPLY_ID, to.id);
    put_number(out, REPLY_MORE, to.more);
    put_length(out, field, result_size);
}

/* Makes room for a reply whose result has this size, and writes all that comes before that. out->start is NULL if
 * memory ran out. */
ALWAYS_INLINE bool begin_reply(encoder *out, reply_target to, unsigned field, size_t result_size, error *error) {
    encoder measured = {.size = result_size};
    put_head(&measured, to, field, result_size);
    if (measured.size > MAX_FRAME_BYTES) return FAIL_TOO_LARGE(error, MAX_FRAME_BYTES);
    *out = (encoder){true, bytes_room(to.sink->out, MAX_VARINT_BYTES + measured.size)};
    if (out->start == NULL) return true;
    put_varint(out, measured.size);
    put_head(out, to, field, result_size);
    return true;
}

/* The regions of zones are rare and many-sided, so protobuf-c writes those. `regions` may be NULL. */
ALWAYS_INLINE void put_regions(encoder *out, const Znear__Regions *regions) {
    if (regions == NULL) return;
    size_t size = znear__regions__get_packed_size(regions);
    put_length(out, ROWS_REGIONS, size);
    if (out->writes) znear__regions__pack(regions, out->start + out->size);
    out->size += size;
}

static bool write_frame(reply_target to, const znear_results *results, row_span span, row_shape shape,
                        const Znear__Regions *regions, error *error) {
    encoder measured = {0}, out;
    put_rows(&measured, results, span, shape);
    put_regions(&measured, regions);
    if (!begin_reply(&out, to, REPLY_ROWS, measured.size, error)) return false;
    if (out.start == NULL) return true;
    put_rows(&out, results, span, shape);
    put_regions(&out, regions);
    to.sink->out->size += out.size;
    return true;
}

static bool write_rows(reply_target to, const znear_results *results, row_span span, row_shape shape, error *error) {
    if (results->regions == NULL) return write_frame(to, results, span, shape, NULL, error);
    arena memory = {.budget = SIZE_MAX};
    const Znear__Regions *regions =
        zone_regions_pack(&memory, results->regions + span.first_row, span.row_count, shape.dimension, shape.geo);
    to.sink->out->failed |= regions == NULL;
    bool fits = regions == NULL || write_frame(to, results, span, shape, regions, error);
    arena_release(&memory);
    return fits;
}

/* Each kind and cause is a varint of one byte. */
static void put_events(encoder *out, const znear_events *events, row_shape shape) {
    size_t count = events->rows.count;
    put_bytes(out, EVENTS_KINDS, events->kinds, count);
    put_bytes(out, EVENTS_CAUSES, events->causes, count);
    PUT_MESSAGE(out, EVENTS_ROWS, put_rows, &events->rows, (row_span){.row_count = count}, shape);
    put_words(out, EVENTS_ZONES, events->zones.numbers, 0, count);
    put_texts(out, EVENTS_TEXT_ZONES, events->zones.texts, 0, count);
    put_number(out, EVENTS_SYNCED, events->synced);
    put_number(out, EVENTS_PARTIAL, events->partial);
}

static bool write_events(reply_target to, const znear_events *events, row_shape shape, error *error) {
    encoder measured = {0}, out;
    put_events(&measured, events, shape);
    if (!begin_reply(&out, to, REPLY_EVENTS, measured.size, error)) return false;
    if (out.start == NULL) return true;
    put_events(&out, events, shape);
    to.sink->out->size += out.size;
    return true;
}

static bool write_message(reply_target to, const Znear__Reply *reply, error *error) {
    return frame_append(to.sink->out, &reply->base) || FAIL_TOO_LARGE(error, MAX_FRAME_BYTES);
}

/* The usual reply to one row is the same but for the id. */
static void write_applied(const reply_sink *sink, const uint64_t *ids, size_t count) {
    static const uint8_t written[] = {REPLY_WRITTEN << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 2, 1 << 3, 1};
    encoder out = {true, bytes_room(sink->out, count * (2 + MAX_VARINT_BYTES + sizeof written))};
    if (out.start == NULL) return;
    for (size_t i = 0; i < count; i++) {
        size_t length_at = out.size++;
        put_number(&out, REPLY_ID, ids[i]);
        put_raw(&out, written, sizeof written);
        out.start[length_at] = (uint8_t)(out.size - length_at - 1);
    }
    sink->out->size += out.size;
}

const reply_format frame_format = {write_rows, write_message, write_events, write_applied};
