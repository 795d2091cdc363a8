/* A session's open streams, which take turns to send. */
#pragma once

#include "api/session.h"

bool feeds_have(session *session, uint64_t id);
bool feeds_have_credit(const session *session);

/* Takes over a new feed, and sends its first reply. */
void feeds_start(session *session, feed *opened, workspace *workspace, int64_t now, bool patient);

/* Obeys a `credit` or a `cancel`. */
void feeds_steer(session *session, const Znear__Request *request);

/* Sends while there is credit, room and time. */
session_need feeds_run(session *session, workspace *workspace, int64_t now, int64_t until);

/* Off the loop: sends the reply that needed a thread. */
void feeds_run_stuck(session *session, workspace *workspace);

/* Fails those that are past a limit. */
void feeds_review(session *session, int64_t now);

void feeds_close_all(session *session);
