/* A session's watches. They share one watch_source, and send whenever the output has room. */
#pragma once

#include "api/session.h"
#include "api/watch_source.h"

static inline bool session_has_watches(const session *session) {
    return session->watches != NULL && session->watches->describe(session->watches).watches > 0;
}

bool session_watches_have(const session *session, uint64_t id);

/* Makes session->watches if there is none, and refuses one more watch if the session's share of memory is used up. */
bool session_watches_admit(session *session, watch_source_maker *make, error *error);

/* Sends a new watch's first reply, which has no events, so that requests are first answered in order. */
void session_watches_acknowledge(session *session, uint64_t id, row_shape shape);

/* Ends the watch with this error. False if there is none with the id. */
bool session_watches_fail(session *session, uint64_t id, const error *error);

/* Sends while there are events, room and time. */
session_need session_watches_run(session *session, int64_t until);

/* Ends those whose first answer keeps too much memory. With `drop_backlog`, also those that have unsent events. */
void session_watches_shed(session *session, bool drop_backlog);

/* Ends them all if this is a node of a cluster that is not ready, since they would get no events. */
void session_watches_check_ready(session *session);

size_t session_watches_bytes(const session *session);

void session_watches_close_all(session *session);
