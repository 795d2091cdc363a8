#include "api/stream.h"

#include "base/metrics.h"
#include "disk/dump.h"

bool stream_new(call *call, uint64_t credit, uint64_t limit) {
    call->stream = znear_malloc(sizeof *call->stream);
    if (call->stream == NULL) return FAIL_MEMORY(&call->error);
    *call->stream = (stream){
        .id = call->request->id,
        .operation = call->request->op_case,
        .credit = stream_first_credit(credit),
        .remaining = limit != 0 ? limit : UINT64_MAX,
        .timeout_us = (int64_t)call->request->timeout_ms * 1000,
    };
    count_up(&own_counters()->streams_opened, 1);
    return true;
}

void stream_free(stream *stream) {
    if (stream == NULL) return;
    count_up(&own_counters()->streams_closed, 1);
    znear_stream_free(stream->rows);
    znear_results_release(&stream->unsent);
    dump_free(stream->backup);
    if (stream->source != NULL) stream->source->free(stream->source);
    entry_release(stream->entry);
    znear_free(stream);
}

void stream_fail(stream *stream, const error *error, const reply_sink *sink) {
    count_error(stream->operation, error->code);
    reply_error((reply_target){.sink = sink, .id = stream->id}, error);
    stream->ended = true;
}

bool stream_send_results(stream *stream, const znear_results *results, const reply_sink *sink, error *error) {
    count_up(&own_counters()->streamed_rows, results->count);
    stream->credit -= results->count;
    stream->remaining -= results->count;
    stream->ended = results->end || stream->remaining == 0;
    return reply_rows((reply_target){sink, stream->id, !stream->ended}, results, stream->shape, error);
}

static bool send_unsent_rows(stream *stream, const reply_sink *sink, error *error) {
    bool sent = stream_send_results(stream, &stream->unsent, sink, error);
    znear_results_release(&stream->unsent);
    stream->has_unsent = false;
    return sent;
}

static bool send_rows(stream *stream, workspace *workspace, time_budget *time_budget, const reply_sink *sink,
                      error *error) {
    if (stream->has_unsent) return send_unsent_rows(stream, sink, error);
    size_t most = MIN(MIN(stream->credit, stream->remaining), stream->is_bulk ? STREAM_BYTES : STREAM_ROWS);
    arena_reset(&workspace->arena, SIZE_MAX);
    if (!check_status(znear_stream_next(stream->rows, most, &workspace->results), error)) return false;
    if (time_budget->off_loop || !sink_is_slow(sink, &workspace->results, stream->shape))
        return stream_send_results(stream, &workspace->results, sink, error);
    stream->unsent = workspace->results;
    workspace->results = (znear_results){0};
    stream->has_unsent = true;
    time_budget->overran = true;
    return false;
}

static bool send_backup(stream *stream, workspace *workspace, const reply_sink *sink, error *error) {
    workspace->scratch.size = 0;
    if (!dump_next(stream->backup, &workspace->scratch, &stream->ended, error)) return false;
    stream->credit--;
    reply_data((reply_target){sink, stream->id, !stream->ended}, &workspace->scratch);
    return true;
}

void stream_send(stream *stream, workspace *workspace, time_budget *time_budget, const limits *limits,
                 const reply_sink *sink) {
    error error;
    size_t size = sink->out->size;
    if ((stream->rows == NULL || stream->is_bulk) && !time_budget->off_loop) {
        time_budget->overran = true;
        return;
    }
    time_budget->evicting = stream->entry != NULL ? &stream->entry->evicting : NULL;
    bool sent;
    if (stream->source != NULL)
        sent = stream->source->send(stream, workspace, time_budget, sink, &error);
    else if (stream->backup != NULL)
        sent = send_backup(stream, workspace, sink, &error);
    else
        sent = send_rows(stream, workspace, time_budget, sink, &error);
    if (sent) time_budget->overran = false;
    if (sink_kept_reply(sink, MAX(size, time_budget->kept_output), &error) &&
        (sent || time_budget->overran || *time_budget->abandoned))
        return;
    explain_stop(time_budget, stream->timeout_us, limits, &error);
    stream_fail(stream, &error, sink);
}

znear_footprint stream_footprint(const stream *stream) {
    if (stream->source != NULL) return (znear_footprint){.own = stream->source->bytes};
    return stream->backup != NULL ? dump_footprint(stream->backup) : znear_stream_footprint(stream->rows);
}

static bool is_evicted(const stream *stream, const catalog *catalog) {
    enum { LITTLE = 1 << 20 };

    if (catalog->evicting == 0 || stream->source != NULL) return false;
    return (stream->backup != NULL ? dump_holds_evicting_index(stream->backup) : stream->entry->evicting) ||
           stream_footprint(stream).pinned > LITTLE;
}

bool stream_is_within_limits(const stream *stream, const limits *limits, const catalog *catalog, int64_t now,
                             error *error) {
    if (is_evicted(stream, catalog)) return FAIL(error, NO_MEMORY, EVICTED_MESSAGE);
    if (now - stream->last_active > limits->idle_us)
        return FAIL(error, TIMEOUT, "the stream was not read for %g seconds", (double)limits->idle_us / 1e6);
    return stream_footprint(stream).pinned <= limits->pinned_memory ||
           FAIL(error, LIMIT, "the stream's snapshot has fallen behind by more than %zu bytes of writes",
                limits->pinned_memory);
}
