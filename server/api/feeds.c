#include "api/feeds.h"

/* The link to the feed with this id, or the NULL one at the end. */
static feed **find_feed(session *session, uint64_t id) {
    feed **link = &session->feeds;
    while (*link != NULL && (*link)->id != id) link = &(*link)->next;
    return link;
}

static feed *unlink_feed(session *session, feed **link) {
    feed *taken = *link;
    *link = taken->next;
    session->feed_count--;
    session->feed_bytes -= feed_footprint(taken).own;
    return taken;
}

static void link_feed(session *session, feed **link, feed *added) {
    added->next = *link;
    *link = added;
    session->feed_count++;
    session->feed_bytes += feed_footprint(added).own;
}

static void fail_feed(session *session, feed **link, const problem *problem) {
    feed *failed = unlink_feed(session, link);
    feed_fail(failed, problem, &session->output);
    feed_free(failed);
}

/* Sends one reply of an unlinked feed. It then goes to the back, or to the front if it is stuck. */
static void run_feed(session *session, feed *running, workspace *workspace, int64_t now, bool patient) {
    session_allow(session, now, running->timeout_us, patient);
    running->last_active = now;
    feed_send(running, workspace, &session->allowance, &session->service->limits, &session->output);
    session->stuck_on_feed = session->allowance.overran;
    if (running->ended)
        feed_free(running);
    else
        link_feed(session, session->stuck_on_feed ? &session->feeds : find_feed(session, running->id), running);
}

static feed **feed_with_credit(session *session) {
    feed **link = &session->feeds;
    while (*link != NULL && (*link)->credit == 0) link = &(*link)->next;
    return *link != NULL ? link : NULL;
}

void feeds_steer(session *session, const Znear__Request *request) {
    static const problem cancelled = {CODE(CANCELLED), "the stream was cancelled"};
    feed **link = find_feed(session, request->id);
    if (*link == NULL) return;
    if (request->op_case == ZNEAR__REQUEST__OP_CANCEL)
        fail_feed(session, link, &cancelled);
    else if (__builtin_add_overflow((*link)->credit, request->credit->rows, &(*link)->credit))
        (*link)->credit = UINT64_MAX;
}

bool feeds_have(session *session, uint64_t id) {
    return *find_feed(session, id) != NULL;
}

bool feeds_have_credit(const session *session) {
    return feed_with_credit((struct session *)session) != NULL;
}

void feeds_start(session *session, feed *opened, workspace *workspace, int64_t now, bool patient) {
    run_feed(session, opened, workspace, now, patient);
}

session_need feeds_run(session *session, workspace *workspace, int64_t now, int64_t until) {
    for (feed **link; session_has_room(session) && (link = feed_with_credit(session)) != NULL;) {
        run_feed(session, unlink_feed(session, link), workspace, now, false);
        if (session->stuck_on_feed) return NEEDS_THREAD;
        if (steady_us() > until) return NEEDS_TURN;
    }
    return NEEDS_NOTHING;
}

void feeds_run_stuck(session *session, workspace *workspace) {
    run_feed(session, unlink_feed(session, &session->feeds), workspace, steady_us(), true);
}

void feeds_review(session *session, int64_t now) {
    problem problem;
    for (feed **link = &session->feeds; *link != NULL;) {
        if (feed_is_within_limits(*link, &session->service->limits, &session->service->database->catalog, now,
                                  &problem))
            link = &(*link)->next;
        else
            fail_feed(session, link, &problem);
    }
}

void feeds_close_all(session *session) {
    while (session->feeds != NULL) feed_free(unlink_feed(session, &session->feeds));
}
