#include "api/session_watches.h"

#include "base/memory.h"
#include "base/metrics.h"

bool session_watches_have(const session *session, uint64_t id) {
    return session->watches != NULL && session->watches->has(session->watches, id);
}

size_t session_watches_bytes(const session *session) {
    return session->watches != NULL ? session->watches->describe(session->watches).bytes : 0;
}

bool session_watches_admit(session *session, watch_source_maker *make, error *error) {
    enum { MOST_BACKLOG = 256 << 20 };

    size_t memory = service_client_memory(session->service);
    if (session->watches == NULL) {
        znear_watcher_config config = {MIN(memory / 4, MOST_BACKLOG), session->wake, session->wake_context};
        session->watches = make(session->service->database, &config);
        if (session->watches == NULL) return FAIL_MEMORY(error);
    }
    znear_watcher_info info = session->watches->describe(session->watches);
    return info.bytes - info.backlog < memory / 2 ||
           FAIL(error, NO_MEMORY, "this connection's %zu watches use up its half of --client-memory", info.watches);
}

static void send_ending(session *session, uint64_t id, const error *error) {
    if (!session->relays) {
        count_up(&own_counters()->watches_closed, 1);
        count_error(OP(WATCH), error->code);
    }
    memory_priority before = memory_set_priority(MEMORY_VITAL); /* Or the watch would just fall silent. */
    reply_error((reply_target){.sink = &session->sink, .id = id}, error);
    memory_set_priority(before);
}

bool session_watches_fail(session *session, uint64_t id, const error *error) {
    if (session->watches == NULL || !session->watches->remove(session->watches, id)) return false;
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
        count_up(&own_counters()->events, session->relays ? 0 : events->rows.count);
    else
        session_watches_fail(session, events->watch, &error);
}

void session_watches_acknowledge(session *session, uint64_t id, row_shape shape) {
    if (session->relays) return;
    count_up(&own_counters()->watches_opened, 1);
    send_events(session, &(znear_events){.watch = id, .dimension = (int)shape.dimension, .geo = shape.geo});
}

session_need session_watches_run(session *session, int64_t until) {
    enum { PARTS_PER_LOOK = 16 }; /* at the clock */

    znear_events events;
    error error;
    for (size_t parts = 1; session_has_room(session); parts++) {
        watch_step step = session->watches->next(session->watches, &events, &error);
        if (step == STEP_NONE) break;
        if (step == STEP_ENDED) send_ending(session, events.watch, &error);
        if (step == STEP_EVENTS) send_events(session, &events);
        bool looks = parts % PARTS_PER_LOOK == 0 || events.rows.count != 1;
        if (looks && steady_us() > until) return NEEDS_TURN;
    }
    return NEEDS_NOTHING;
}

void session_watches_shed(session *session, bool drop_backlog) {
    enum { LITTLE = 1 << 20 };

    const service *service = session->service;
    if (session->watches == NULL) return;
    session->watches->shed(session->watches, drop_backlog ? 0 : SIZE_MAX,
                           service->database->catalog.evicting > 0 ? LITTLE : service->limits.pinned_memory);
}

typedef struct common_ending {
    session *session;
    error error;
} common_ending;

static void fail_visited(void *context, uint64_t id) {
    common_ending *ending = context;
    session_watches_fail(ending->session, id, &ending->error);
}

void session_watches_check_ready(session *session) {
    if (!session_has_watches(session)) return;
    backend *cluster = session->service->database->backend;
    common_ending ending = {session};
    if (cluster != NULL && !cluster->is_ready(cluster, false, &ending.error))
        session->watches->each(session->watches, fail_visited, &ending);
}

void session_watches_close_all(session *session) {
    if (session->watches == NULL) return;
    if (!session->relays)
        count_up(&own_counters()->watches_closed, session->watches->describe(session->watches).watches);
    session->watches->free(session->watches);
    session->watches = NULL;
}
