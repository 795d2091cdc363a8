/* The input of the binary port: finds frames in a connection's bytes, decodes them, joins those of one shape into
 * batches, and has a session answer them. */
#pragma once

#include "api/session.h"
#include "frames/arrivals.h"

/* Starts as {session}. */
typedef struct frame_reader {
    session *session;
    bytes input; /* the owner appends to it, and sets session->last_input */
    arrivals arrivals;
    size_t skipping;      /* bytes still to come of a frame that was refused for its size */
    size_t batch_backoff; /* requests to take singly before a batch is tried again */
    size_t sent_ahead;    /* while the session has shard reads: where their requests end in the input */
    bool next_must_wait;  /* the request after those cannot be sent before its turn */
    bool seen_frame;
} frame_reader;

void frame_reader_destroy(frame_reader *reader);

/* As session_run(), after taking the whole frames. Works for about a millisecond at most. */
session_need frame_reader_run(frame_reader *reader, workspace *workspace);

/* As session_run_off_loop(). */
void frame_reader_run_off_loop(frame_reader *reader);

/* Of readers that each hold one small query, answers as many as are alike in one batch. Run them all afterwards. */
void frame_readers_pool_queries(void *const *readers, size_t count, workspace *workspace);

bool frame_reader_wants_input(const frame_reader *reader);

/* The session is idle, and no whole frame waits for it. */
bool frame_reader_is_idle(const frame_reader *reader);

/* As session_tick(); also closes a session that has left a frame half sent for too long. */
void frame_reader_tick(frame_reader *reader, int64_t now);

/* Refuses and skips the large frame that is coming in, or stops reading it until the pending writes are back. The
 * connection goes on. False if there is no such frame. */
bool frame_reader_refuse_large(frame_reader *reader, const error *error);

/* With the session's. */
size_t frame_reader_footprint(const frame_reader *reader);
