#include "api/stream_table.h"

#include "api/session_watches.h"

/* The link to the stream with this id, or the NULL one at the end. */
static stream **find_stream(session *session, uint64_t id) {
    stream **link = &session->streams;
    while (*link != NULL && (*link)->id != id) link = &(*link)->next;
    return link;
}

static stream *unlink_stream(session *session, stream **link) {
    stream *taken = *link;
    *link = taken->next;
    session->stream_count--;
    session->stream_bytes -= stream_footprint(taken).own;
    return taken;
}

static void link_stream(session *session, stream **link, stream *added) {
    added->next = *link;
    *link = added;
    session->stream_count++;
    session->stream_bytes += stream_footprint(added).own;
}

static void fail_stream(session *session, stream **link, const error *error) {
    if (link == &session->streams) session->stuck_on_stream = false;
    stream *failed = unlink_stream(session, link);
    stream_fail(failed, error, &session->sink);
    stream_free(failed);
}

/* Sends one reply of an unlinked stream. It then goes to the back, or to the front if it is stuck. */
static void run_stream(session *session, stream *running, workspace *workspace, int64_t now, bool off_loop) {
    session_set_budget(session, now, running->timeout_us, off_loop);
    running->last_active = now;
    stream_send(running, workspace, &session->time_budget, &session->service->limits, &session->sink);
    session->stuck_on_stream = session->time_budget.overran;
    if (running->ended)
        stream_free(running);
    else
        link_stream(session, session->stuck_on_stream ? &session->streams : find_stream(session, running->id), running);
}

static stream **stream_with_credit(session *session) {
    stream **link = &session->streams;
    while (*link != NULL && (*link)->credit == 0) link = &(*link)->next;
    return *link != NULL ? link : NULL;
}

void streams_cancel(session *session, uint64_t id) {
    static const error cancelled = {CODE(CANCELLED), "the stream was cancelled"};
    stream **link = find_stream(session, id);
    if (*link != NULL)
        fail_stream(session, link, &cancelled);
    else
        session_watches_fail(session, id, &cancelled);
}

void streams_add_credit(session *session, uint64_t id, uint64_t rows) {
    stream *found = *find_stream(session, id);
    if (found != NULL && __builtin_add_overflow(found->credit, rows, &found->credit)) found->credit = UINT64_MAX;
}

bool streams_have(session *session, uint64_t id) {
    return *find_stream(session, id) != NULL || session_watches_have(session, id);
}

bool streams_have_credit(const session *session) {
    return stream_with_credit((struct session *)session) != NULL;
}

void streams_start(session *session, stream *opened, workspace *workspace, int64_t now, bool off_loop) {
    run_stream(session, opened, workspace, now, off_loop);
}

session_need streams_run(session *session, workspace *workspace, int64_t now, int64_t until) {
    for (stream **link; session_has_room(session) && (link = stream_with_credit(session)) != NULL;) {
        run_stream(session, unlink_stream(session, link), workspace, now, false);
        if (session->stuck_on_stream) return NEEDS_THREAD;
        if (steady_us() > until) return NEEDS_TURN;
    }
    return NEEDS_NOTHING;
}

void streams_run_stuck(session *session, workspace *workspace) {
    run_stream(session, unlink_stream(session, &session->streams), workspace, steady_us(), true);
}

void streams_tick(session *session, int64_t now) {
    error error;
    session_watches_shed(session, false);
    for (stream **link = &session->streams; *link != NULL;) {
        if (stream_is_within_limits(*link, &session->service->limits, &session->service->database->catalog, now,
                                    &error))
            link = &(*link)->next;
        else
            fail_stream(session, link, &error);
    }
}

void streams_close_all(session *session) {
    while (session->streams != NULL) stream_free(unlink_stream(session, &session->streams));
    session->stuck_on_stream = false;
    session_watches_close_all(session);
}
