/* Replies with rows are written without protobuf-c, which is the oracle for their bytes. */
#include "api/reply.h"
#include "frames/frame_sink.h"
#include "support/testing.h"

typedef struct sample {
    randomness random;
    arena arena;
    znear_results results;
    row_shape shape;
} sample;

/* ---- Results of every sort ---- */

/* Zero, or of any length as a varint. */
static uint64_t any_number(sample *self) {
    uint64_t bits = random_bits(&self->random);
    return one_in(&self->random, 3) ? 0 : bits >> random_below(&self->random, 64);
}

static void *any_bytes(sample *self, size_t size) {
    uint8_t *made = arena_allocate(&self->arena, size + 1);
    for (size_t i = 0; i < size; i++) made[i] = (uint8_t)random_bits(&self->random);
    return made;
}

static void *maybe_words(sample *self, size_t count) {
    return one_in(&self->random, 2) ? any_bytes(self, count * sizeof(uint64_t)) : NULL;
}

static znear_text any_text(sample *self) {
    size_t size = random_below(&self->random, one_in(&self->random, 3000) ? 20000 : one_in(&self->random, 9) ? 200 : 4);
    return (znear_text){any_bytes(self, size), size};
}

static znear_text *any_texts(sample *self, size_t count) {
    znear_text *texts = ARENA_ARRAY(&self->arena, znear_text, count + 1);
    for (size_t i = 0; i < count; i++) texts[i] = any_text(self);
    return texts;
}

static znear_column any_column(sample *self, size_t rows) {
    znear_column column = {any_text(self)};
    column.type = (znear_type)random_below(&self->random, ZNEAR_TEXT + 1);
    if (column.type == ZNEAR_INT) column.ints = any_bytes(self, rows * sizeof(int64_t));
    if (column.type == ZNEAR_DOUBLE) column.doubles = any_bytes(self, rows * sizeof(double));
    if (column.type == ZNEAR_TEXT) column.texts = any_texts(self, rows);
    if (one_in(&self->random, 2)) return column;
    uint8_t *absent = any_bytes(self, rows);
    for (size_t row = 0; row < rows; row++) absent[row] = one_in(&self->random, 4);
    column.absent = absent;
    return column;
}

static bool are_totals(const znear_results *results) {
    return results->ids == NULL && results->text_ids == NULL;
}

static void add_rows(sample *self) {
    znear_results *results = &self->results;
    for (size_t i = 0; i < results->query_count; i++) results->count += results->counts[i];
    if (one_in(&self->random, 2))
        results->ids = any_bytes(self, results->count * sizeof(uint64_t));
    else
        results->text_ids = any_texts(self, results->count);
    results->distances = maybe_words(self, results->count);
    results->points = maybe_words(self, results->count * self->shape.dimension);
    results->expires_at = maybe_words(self, results->count);
    if (results->ids != NULL)
        results->sources.numbers = maybe_words(self, results->query_count);
    else if (one_in(&self->random, 2))
        results->sources.texts = any_texts(self, results->query_count);
}

static void make_sample(sample *self) {
    randomness *random = &self->random;
    znear_results *results = &self->results;
    arena_reset(&self->arena, SIZE_MAX);
    self->shape.geo = one_in(random, 2);
    self->shape.stats = one_in(random, 2);
    self->shape.dimension = self->shape.geo ? 2 : one_in(random, 50) ? 130 : 1 + random_below(random, 4);

    bool totals = one_in(random, 5);
    *results = (znear_results){.query_count = random_below(random, 5)};
    uint32_t *counts = ARENA_ARRAY(&self->arena, uint32_t, results->query_count + 1);
    for (size_t i = 0; i < results->query_count; i++)
        counts[i] = (uint32_t)(totals ? any_number(self) : random_below(random, one_in(random, 30) ? 150 : 4));
    results->counts = counts;
    if (!totals) add_rows(self);

    results->column_count = one_in(random, 100) ? ZNEAR_MAX_FIELDS : random_below(random, 4);
    znear_column *columns = ARENA_ARRAY(&self->arena, znear_column, results->column_count + 1);
    for (size_t i = 0; i < results->column_count; i++)
        columns[i] = any_column(self, totals ? results->query_count : results->count);
    results->columns = columns;

    results->first_query = (uint32_t)any_number(self);
    results->after = any_text(self);
    results->blocks_examined = any_number(self);
    results->points_examined = any_number(self);
    results->exact_path = any_number(self);
    results->guarantee = (znear_guarantee)random_below(random, ZNEAR_EDGE + 1);
    results->bound = (double)any_number(self) / 8;
    results->block_count = random_below(random, 3);
    results->block_lows = any_bytes(self, results->block_count * self->shape.dimension * sizeof(double));
    results->block_highs = any_bytes(self, results->block_count * self->shape.dimension * sizeof(double));
}

/* ---- The oracle ---- */

static ProtobufCBinaryData *binaries_of(const znear_text *texts, size_t count, arena *arena) {
    ProtobufCBinaryData *binaries = ARENA_ARRAY(arena, ProtobufCBinaryData, count + 1);
    for (size_t i = 0; i < count; i++) binaries[i] = binary_of_text(texts[i]);
    return binaries;
}

/* Sets a repeated field to a stretch of an array, unless that is NULL. */
#define SET_LIST(message, field, array, first, count)                                                                  \
    do {                                                                                                               \
        if ((array) == NULL) break;                                                                                    \
        (message).n_##field = (count);                                                                                 \
        (message).field = (void *)((array) + (first));                                                                 \
    } while (0)

static Znear__Column *column_message(const znear_column *column, size_t first, size_t count, arena *arena) {
    Znear__Column made = ZNEAR__COLUMN__INIT;
    made.name = binary_of_text(column->name);
    SET_LIST(made, ints, column->ints, first, count);
    SET_LIST(made, doubles, column->doubles, first, count);
    if (column->texts != NULL) {
        made.n_texts = count;
        made.texts = binaries_of(column->texts + first, count, arena);
    }
    for (size_t row = first; column->absent != NULL && row < first + count; row++)
        if (column->absent[row]) made.absent = binary_of(column->absent + first, count);
    return arena_copy(arena, &made, sizeof made);
}

static Znear__Points *points_message(sample *self, const double *points, size_t first, size_t count) {
    size_t dimension = self->shape.dimension;
    return points_pack(&self->arena, points + first * dimension, count, dimension, self->shape.geo);
}

static Znear__Rows rows_message(sample *self, row_span span) {
    const znear_results *results = &self->results;
    size_t first = span.first_row, count = span.row_count;
    Znear__Rows rows = ZNEAR__ROWS__INIT;
    SET_LIST(rows, counts, results->counts, span.first_query, span.query_count);
    SET_LIST(rows, ids, results->ids, first, count);
    SET_LIST(rows, distances, results->distances, first, count);
    SET_LIST(rows, expires_at, results->expires_at, first, count);
    if (results->text_ids != NULL) {
        rows.n_text_ids = count;
        rows.text_ids = binaries_of(results->text_ids + first, count, &self->arena);
    }
    SET_LIST(rows, sources, results->sources.numbers, span.first_query, span.query_count);
    if (results->sources.texts != NULL) {
        rows.n_text_sources = span.query_count;
        rows.text_sources = binaries_of(results->sources.texts + span.first_query, span.query_count, &self->arena);
    }
    if (results->points != NULL) rows.points = points_message(self, results->points, first, count);
    rows.n_columns = results->column_count;
    rows.columns = ARENA_ARRAY(&self->arena, Znear__Column *, rows.n_columns + 1);
    for (size_t i = 0; i < rows.n_columns; i++)
        rows.columns[i] =
            column_message(&results->columns[i], first, are_totals(results) ? span.query_count : count, &self->arena);
    rows.first_query = (uint32_t)results->first_query;
    rows.after = binary_of_text(results->after);
    rows.guarantee = (Znear__Rows__Guarantee)results->guarantee;
    rows.bound = results->bound;
    if (self->shape.stats) {
        rows.blocks_examined = results->blocks_examined;
        rows.points_examined = results->points_examined;
        rows.exact_path = results->exact_path;
    }
    if (results->block_count > 0) {
        rows.block_lows = points_message(self, results->block_lows, 0, results->block_count);
        rows.block_highs = points_message(self, results->block_highs, 0, results->block_count);
    }
    return rows;
}

static void assert_packs_to(const Znear__Reply *reply, const frame *frame, arena *arena) {
    size_t size = znear__reply__get_packed_size(reply);
    expect(size == frame->body_size, "the reply has %zu bytes, not %zu", frame->body_size, size);
    uint8_t *packed = arena_allocate(arena, size);
    znear__reply__pack(reply, packed);
    expect(memcmp(packed, frame->body, size) == 0, "the reply's bytes differ from protobuf-c's");
}

/* The reply is all that follows `start` in its sink's output. */
static void check_reply(sample *self, reply_target to, size_t start, row_span span) {
    frame frame;
    assert_int_equal(frame_find(to.sink->out->data + start, to.sink->out->size - start, MAX_FRAME_BYTES, &frame),
                     FRAME_WHOLE);
    assert_int_equal(start + frame.size, to.sink->out->size);

    Znear__Rows rows = rows_message(self, span);
    Znear__Reply wanted = ZNEAR__REPLY__INIT;
    wanted.id = to.id;
    wanted.more = to.more;
    wanted.result_case = ZNEAR__REPLY__RESULT_ROWS;
    wanted.rows = &rows;
    assert_packs_to(&wanted, &frame, &self->arena);

    Znear__Reply *decoded = znear__reply__unpack(NULL, frame.body_size, frame.body);
    expect(decoded != NULL, "protobuf-c refuses the reply");
    assert_packs_to(decoded, &frame, &self->arena);
    znear__reply__free_unpacked(decoded, NULL);
}

/* ---- Tests ---- */

static void whole_results_and_spans_of_them_have_the_bytes_of_protobuf_c(void **state) {
    (void)state;
    size_t seed = setting("ZNEAR_SEED", 1);
    sample self = {{seed}};
    const znear_results *results = &self.results;
    error error;
    for (int trial = 0; trial < 5000; trial++) {
        set_context("seed %zu, trial %d", seed, trial);
        make_sample(&self);
        bytes out = {0};
        reply_sink sink = frame_sink(&out);
        reply_target to = {&sink, any_number(&self)};
        to.more = one_in(&self.random, 2);
        assert_true(reply_rows(to, results, self.shape, &error));
        check_reply(&self, to, 0, (row_span){0, results->query_count, 0, results->count});

        for (size_t query = 0, row = 0; !are_totals(results) && query < results->query_count; query++) {
            row_span span = {query, 1, row, results->counts[query]};
            size_t start = out.size;
            assert_true(frame_format.write_rows(to, results, span, self.shape, &error));
            check_reply(&self, to, start, span);
            row += span.row_count;
        }
        bytes_release(&out);
    }
    arena_release(&self.arena);
}

static void a_reply_too_large_for_a_frame_is_refused_with_nothing_sent(void **state) {
    enum { TEXT_BYTES = 1 << 15, ROWS = MAX_FRAME_BYTES / TEXT_BYTES };

    (void)state;
    static const char filler[TEXT_BYTES];
    static znear_text texts[ROWS];
    for (size_t row = 0; row < ROWS; row++) texts[row] = (znear_text){filler, TEXT_BYTES};
    znear_results results = {.count = ROWS, .text_ids = texts, .counts = &(uint32_t){ROWS}, .query_count = 1};
    bytes out = {0};
    error error;
    reply_sink sink = frame_sink(&out);
    assert_false(reply_rows((reply_target){&sink, 1}, &results, (row_shape){2}, &error));
    assert_int_equal(error.code, CODE(LIMIT));
    assert_int_equal(out.size, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(whole_results_and_spans_of_them_have_the_bytes_of_protobuf_c),
        cmocka_unit_test(a_reply_too_large_for_a_frame_is_refused_with_nothing_sent),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
