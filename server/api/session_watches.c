#include "api/session_watches.h"

#include "base/memory.h"
#include "base/metrics.h"

bool session_watches_have(const session *session, uint64_t id) {
    return session->watcher != NULL && znear_watcher_has(session->watcher, id);
}

size_t session_watches_bytes(const session *session) {
    return session->watcher != NULL ? znear_watcher_describe(session->watcher).bytes : 0;
}

bool session_watches_admit(session *session, error *error) {
    enum { MOST_BACKLOG = 256 << 20 };

    size_t memory = service_client_memory(session->service);
    if (session->watcher == NULL) {
        znear_watcher_config config = {MIN(memory / 4, MOST_BACKLOG), session->wake, session->wake_context};
        if (!check_status(znear_watcher_new(&config, &session->watcher), error)) return false;
        watch_ticker_join(&session->service->database->watch_ticker);
    }
    znear_watcher_info info = znear_watcher_describe(session->watcher);
    return info.bytes - info.backlog < memory / 2 ||
           FAIL(error, NO_MEMORY, "this connection's %zu watches use up its half of --client-memory", info.watches);
}

static void send_ending(session *session, uint64_t id, const error *error) {
    count_up(&own_counters()->watches_closed, 1);
    count_error(OP(WATCH), error->code);
    memory_priority before = memory_set_priority(MEMORY_VITAL); /* Or the watch would just fall silent. */
    reply_error((reply_target){.sink = &session->sink, .id = id}, error);
    memory_set_priority(before);
}

bool session_watches_fail(session *session, uint64_t id, const error *error) {
    if (session->watcher == NULL || !znear_watcher_remove(session->watcher, id)) return false;
    send_ending(session, id, error);
    return true;
}

static void send_events(session *session, const znear_events *events) {
    error error;
    const reply_sink *sink = &session->sink;
    size_t size = sink->out->size;
    row_shape shape = row_shape_of((size_t)events->dimension, events->geo, NULL);
    bool sent = sink->format->write_events((reply_target){sink, events->watch, true}, events, shape, &error);
    if (sink_kept_reply(sink, size, &error) && sent)
        count_up(&own_counters()->events, events->rows.count);
    else
        session_watches_fail(session, events->watch, &error);
}

void session_watches_acknowledge(session *session, uint64_t id, row_shape shape) {
    count_up(&own_counters()->watches_opened, 1);
    send_events(session, &(znear_events){.watch = id, .dimension = (int)shape.dimension, .geo = shape.geo});
}

static void report_ending(session *session, const znear_events *last) {
    error error;
    if (last->ending == ZNEAR_ESTOPPED)
        set_error(&error, CODE(NOT_FOUND), "%s", znear_error());
    else
        check_status(last->ending, &error);
    send_ending(session, last->watch, &error);
}

session_need session_watches_run(session *session, int64_t until) {
    enum { PARTS_PER_LOOK = 16 }; /* at the clock */

    znear_events events;
    for (size_t parts = 1; session_has_room(session) && znear_watcher_next(session->watcher, &events); parts++) {
        if (events.ending != ZNEAR_OK)
            report_ending(session, &events);
        else if (events.rows.count > 0 || events.synced)
            send_events(session, &events);
        bool looks = parts % PARTS_PER_LOOK == 0 || events.rows.count != 1;
        if (looks && steady_us() > until) return NEEDS_TURN;
    }
    return NEEDS_NOTHING;
}

void session_watches_shed(session *session, bool drop_backlog) {
    enum { LITTLE = 1 << 20 };

    const service *service = session->service;
    if (session->watcher == NULL) return;
    znear_watcher_shed(session->watcher, drop_backlog ? 0 : SIZE_MAX,
                       service->database->catalog.evicting > 0 ? LITTLE : service->limits.pinned_memory);
}

void session_watches_close_all(session *session) {
    if (session->watcher == NULL) return;
    count_up(&own_counters()->watches_closed, znear_watcher_describe(session->watcher).watches);
    znear_watcher_free(session->watcher);
    session->watcher = NULL;
    watch_ticker_leave(&session->service->database->watch_ticker);
}
