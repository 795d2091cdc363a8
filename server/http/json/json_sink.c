#include "http/json/json_sink.h"

#include <assert.h>

#include "http/json/print.h"
#include "http/json/print_events.h"
#include "http/json/print_message.h"
#include "http/json/print_rows.h"

enum {
    MAX_TEXT_BYTES = 4 * MAX_FRAME_BYTES,
    QUICK_RESULT_BYTES = 96 << 10, /* take about half a millisecond to print */
};

static const error no_point = {CODE(NOT_FOUND), "no point has this id"};

static void add_message(json_answer *answer, const Znear__Reply *reply, bytes *out) {
    answer->failed = reply->result_case == ZNEAR__REPLY__RESULT_ERROR;
    if (answer->failed && !answer->begun) answer->failure = reply->error->code;
    answer->ended = true;
    layout line = answer->begun ? answer->form.layout : AS_LINES;
    open_line(out, line);
    if (answer->failed || answer->form.layout != AS_NOTHING) print_message(out, reply, answer->form);
    close_line(out, line);
}

void json_answer_fail(json_answer *answer, const error *error, bytes *out) {
    Znear__Error message = {.code = error->code, .message = binary_of_string(error->message)};
    add_message(answer, &(Znear__Reply){.result_case = ZNEAR__REPLY__RESULT_ERROR, .error = &message}, out);
}

/* NULL if the answer has ended. */
static json_answer *begin_reply(const reply_sink *sink) {
    json_sink_state *state = sink->state;
    state->previous = state->answer;
    return state->answer.ended ? NULL : &state->answer;
}

static void undo(void *sink_state) {
    json_sink_state *state = sink_state;
    state->answer = state->previous;
}

/* The protocol has no code for this, so it takes just the status of EXISTS. */
static void fail_on_condition(json_answer *answer, bytes *out) {
    answer->failure = CODE(EXISTS);
    answer->failed = true;
    answer->ended = true;
    open_line(out, AS_LINES);
    print_raw(out,
              "\"error\":{\"code\":\"condition_failed\",\"message\":\"a condition of the update does not hold\"},");
    close_line(out, AS_LINES);
}

static bool write_message(reply_target to, const Znear__Reply *reply, error *error) {
    (void)error;
    json_answer *answer = begin_reply(to.sink);
    if (answer == NULL) return true;
    bool is_of_one_row = answer->form.must_apply && reply->result_case == ZNEAR__REPLY__RESULT_WRITTEN;
    if (is_of_one_row && reply->written->n_missing_rows > 0)
        json_answer_fail(answer, &no_point, to.sink->out);
    else if (is_of_one_row && reply->written->n_skipped_rows > 0)
        fail_on_condition(answer, to.sink->out);
    else
        add_message(answer, reply, to.sink->out);
    return true;
}

static void print_object(bytes *out, const row_set *rows, form form) {
    print_raw(out, "{");
    if (form.layout == AS_ONE) print_row(out, rows, 0);
    if (form.layout == AS_TOTALS) print_totals(out, rows, form);
    if (form.layout == AS_RESULTS) print_search(out, rows, form);
    print_close(out, "}\n");
}

static bool write_rows(reply_target to, const znear_results *results, row_span span, row_shape shape, error *error) {
    assert(span.row_count == results->count); /* Submitted requests are never batched. */
    (void)span;
    bytes *out = to.sink->out;
    json_answer *answer = begin_reply(to.sink);
    if (answer == NULL) return true;
    if (answer->form.layout == AS_ONE && results->count == 0) {
        json_answer_fail(answer, &no_point, out);
        return true;
    }
    size_t start = out->size;
    row_set rows = {results, shape, start + MAX_TEXT_BYTES};
    if (answer->form.layout == AS_LINES)
        print_lines(out, &rows, to.more, answer);
    else
        print_object(out, &rows, answer->form);
    if (out->size > rows.most_bytes) {
        out->size = start;
        return FAIL_TOO_LARGE(error, MAX_TEXT_BYTES);
    }
    answer->begun = true;
    answer->ended = !to.more;
    return true;
}

static bool write_events(reply_target to, const znear_events *events, row_shape shape, error *error) {
    bytes *out = to.sink->out;
    json_answer *answer = begin_reply(to.sink);
    if (answer == NULL) return true;
    size_t start = out->size;
    row_set rows = {&events->rows, shape, start + MAX_TEXT_BYTES};
    print_events(out, events, &rows, answer);
    if (out->size > rows.most_bytes) {
        out->size = start;
        return FAIL_TOO_LARGE(error, MAX_TEXT_BYTES);
    }
    answer->begun |= out->size > start;
    return true;
}

static size_t sum_sizes(const znear_text *texts, size_t count) {
    size_t size = 0;
    for (size_t i = 0; texts != NULL && i < count; i++) size += texts[i].size;
    return size;
}

static bool is_slow(const znear_results *results, row_shape shape) {
    size_t row_values = 2 + results->column_count + (results->points != NULL ? shape.dimension : 0);
    size_t values = results->count * row_values + results->query_count + 2 * results->block_count * shape.dimension;
    size_t size = values * sizeof(double);
    for (size_t row = 0; results->regions != NULL && row < results->count; row++)
        size += 2 * sizeof(double) * (shape.dimension + results->regions[row].polygons.vertex_count);
    if (size > QUICK_RESULT_BYTES) return true;
    size += sum_sizes(results->text_ids, results->count);
    size_t column_rows = results->ids == NULL && results->text_ids == NULL ? results->query_count : results->count;
    for (size_t i = 0; i < results->column_count; i++)
        if (results->columns[i].type == ZNEAR_TEXT) size += sum_sizes(results->columns[i].texts, column_rows);
    return size > QUICK_RESULT_BYTES;
}

const reply_format json_format = {write_rows, write_message, .write_events = write_events, .is_slow = is_slow,
                                  .undo = undo};
