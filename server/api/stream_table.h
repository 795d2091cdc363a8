/* A session's open streams, which take turns to send. Its watches share their ids, and are cancelled, limited and
 * closed by the same calls. */
#pragma once

#include "api/session.h"

bool streams_have(session *session, uint64_t id);
bool streams_have_credit(const session *session);

/* Takes over a new stream, and sends its first reply. */
void streams_start(session *session, stream *opened, workspace *workspace, int64_t now, bool off_loop);

/* These do nothing if the stream has ended. */
void streams_cancel(session *session, uint64_t id);
void streams_add_credit(session *session, uint64_t id, uint64_t rows);

/* Sends while there is credit, room and time. */
session_need streams_run(session *session, workspace *workspace, int64_t now, int64_t until);

/* Off the loop: sends the reply that needed a thread. */
void streams_run_stuck(session *session, workspace *workspace);

/* Fails those that are past a limit. */
void streams_tick(session *session, int64_t now);

void streams_close_all(session *session);
