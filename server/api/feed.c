#include "api/feed.h"

#include "base/metrics.h"
#include "disk/dump.h"

bool feed_new(call *call, uint64_t credit, uint64_t limit) {
    call->feed = znear_malloc(sizeof *call->feed);
    if (call->feed == NULL) return REFUSE_MEMORY(&call->problem);
    *call->feed = (feed){
        .id = call->request->id,
        .operation = call->request->op_case,
        .credit = feed_first_credit(credit),
        .remaining = limit != 0 ? limit : UINT64_MAX,
        .timeout_us = (int64_t)call->request->timeout_ms * 1000,
    };
    count_up(&thread_tally()->streams_opened, 1);
    return true;
}

void feed_free(feed *feed) {
    if (feed == NULL) return;
    count_up(&thread_tally()->streams_closed, 1);
    znear_stream_free(feed->rows);
    dump_free(feed->backup);
    if (feed->source != NULL) feed->source->free(feed->source);
    entry_release(feed->entry);
    znear_free(feed);
}

void feed_fail(feed *feed, const problem *problem, bytes *out) {
    count_error(feed->operation, problem->code);
    reply_error((envelope){.out = out, .id = feed->id}, problem);
    feed->ended = true;
}

bool feed_send_results(feed *feed, const znear_results *results, bytes *out, problem *problem) {
    count_up(&thread_tally()->streamed_rows, results->count);
    feed->credit -= results->count;
    feed->remaining -= results->count;
    feed->ended = results->end || feed->remaining == 0;
    return reply_rows((envelope){out, feed->id, !feed->ended}, results, feed->shape, problem);
}

static bool send_rows(feed *feed, workspace *workspace, bytes *out, problem *problem) {
    size_t most = MIN(MIN(feed->credit, feed->remaining), FEED_ROWS);
    arena_reset(&workspace->arena, SIZE_MAX);
    return engine_did(znear_stream_next(feed->rows, most, &workspace->results), problem) &&
           feed_send_results(feed, &workspace->results, out, problem);
}

static bool send_backup(feed *feed, workspace *workspace, bytes *out, problem *problem) {
    workspace->scratch.size = 0;
    if (!dump_next(feed->backup, &workspace->scratch, &feed->ended, problem)) return false;
    feed->credit--;
    reply_data((envelope){out, feed->id, !feed->ended}, &workspace->scratch);
    return true;
}

void feed_send(feed *feed, workspace *workspace, allowance *allowance, const limits *limits, bytes *out) {
    problem problem;
    size_t size = out->size;
    if (feed->rows == NULL && !allowance->patient) {
        allowance->overran = true;
        return;
    }
    allowance->evicting = feed->entry != NULL ? &feed->entry->evicting : NULL;
    bool sent = feed->source != NULL ? feed->source->send(feed, workspace, allowance, out, &problem)
                                     : (feed->backup != NULL ? send_backup : send_rows)(feed, workspace, out, &problem);
    if (sent) allowance->overran = false;
    if (reply_was_kept(out, MAX(size, allowance->kept_output), &problem) &&
        (sent || allowance->overran || *allowance->abandoned))
        return;
    explain_stop(allowance, feed->timeout_us, limits, &problem);
    feed_fail(feed, &problem, out);
}

znear_footprint feed_footprint(const feed *feed) {
    if (feed->source != NULL) return (znear_footprint){.own = feed->source->bytes};
    return feed->backup != NULL ? dump_footprint(feed->backup) : znear_stream_footprint(feed->rows);
}

static bool is_evicted(const feed *feed, const catalog *catalog) {
    enum { LITTLE = 1 << 20 };

    if (catalog->evicting == 0 || feed->source != NULL) return false;
    return (feed->backup != NULL ? dump_holds_evicting_index(feed->backup) : feed->entry->evicting) ||
           feed_footprint(feed).pinned > LITTLE;
}

bool feed_is_within_limits(const feed *feed, const limits *limits, const catalog *catalog, int64_t now,
                           problem *problem) {
    if (is_evicted(feed, catalog)) return REFUSE(problem, NO_MEMORY, EVICTED_MESSAGE);
    if (now - feed->last_active > limits->idle_us)
        return REFUSE(problem, TIMEOUT, "the stream was not read for %g seconds", (double)limits->idle_us / 1e6);
    return feed_footprint(feed).pinned <= limits->pinned_memory ||
           REFUSE(problem, LIMIT, "the stream's snapshot has fallen behind by more than %zu bytes of writes",
                  limits->pinned_memory);
}
