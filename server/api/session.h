/* One client's conversation: bytes in, bytes out, and no socket.
 *
 * Requests are taken in order. Writes go on to the write path without waiting for each other; anything else waits for
 * the writes before it, so it sees them and is answered after them. Streams send between requests. */
#pragma once

#include "api/arrivals.h"
#include "api/stream.h"
#include "api/tokens.h"

/* What all sessions share. */
typedef struct service {
    database *database;
    tokens *tokens;
    limits limits;
} service;

/* What all connections may hold between them, as of now. */
static inline size_t service_client_memory(const service *service) {
    const limits *limits = &service->limits;
    size_t unused = service->database->open ? database_room(service->database) : 0;
    return MAX(limits->client_memory, MIN(limits->most_client_memory, limits->client_memory + unused));
}

typedef struct session {
    const service *service;
    bytes input, output;
    size_t unsent; /* bytes taken from `output` that the client has yet to accept; the owner keeps this current */
    arrivals arrivals;
    size_t skipping; /* bytes still to come of a frame that was refused for its size */
    job_queue queue;
    job_list writes; /* for the owner to submit; each comes back through session_finish_write() */

    size_t pending_writes, pending_bytes;
    stream *streams;
    size_t stream_count, stream_bytes;
    time_budget time_budget;
    int64_t began;        /* when the next request was first tried, by steady_us(); 0 if it has not been */
    int64_t finished;     /* one reading of the clock for a run of finished writes; 0 between runs */
    size_t batch_backoff; /* requests to take singly before a batch is tried again */

    credential credential;
    rights rights;
    uint64_t tokens_seen; /* the generation that gave it those */
    bool spoke, authenticated;
    bool waiting;                /* the next request waits for the pending writes */
    bool stuck_on_stream;        /* what needs a thread is the first stream, not the next request */
    bool closing;                /* a last error is in the output */
    int64_t started, last_input; /* by steady_us(); the owner keeps the latter current */
    atomic_bool abandoned;
} session;

typedef enum session_need {
    NEEDS_NOTHING, /* until there is input, room for output, or a finished write */
    NEEDS_TURN,    /* it gave way to others with work left */
    NEEDS_THREAD,  /* for session_run_off_loop() */
} session_need;

/* Sets the time budget for one piece of work. A `timeout_us` of 0 leaves just the server's limit. */
void session_set_budget(session *session, int64_t since, int64_t timeout_us, bool off_loop);

/* NULL unless the operation is one that changes nothing. */
handler *session_reader_for(size_t op);

void session_init(session *session, const service *service, int64_t now);

/* No write may be pending. */
void session_destroy(session *session);

/* Works for about a millisecond at most. */
session_need session_run(session *session, workspace *workspace);

/* Of sessions that each wait for one small query, answers as many as are alike in one batch. Run them all afterwards.
 */
void sessions_pool_queries(session *const *sessions, size_t count, workspace *workspace);

/* Does the one thing that needed a thread. Nothing else may touch the session meanwhile, except `abandoned`. */
void session_run_off_loop(session *session);

/* Replies to a finished job, and frees it. */
void session_finish_write(session *session, job *job, workspace *workspace);

/* Whether it may add to its output. */
bool session_has_room(const session *session);

bool session_wants_input(const session *session);

/* Nothing is owed to the client, save what needs more input or credit. */
bool session_is_idle(const session *session);

/* Enforces the limits on time and pinned memory, and the current tokens. Call it about once a second. */
void session_tick(session *session, int64_t now);

/* Refuses and skips the large frame that is coming in, or stops reading it until the pending writes are back. The
 * connection goes on. False if there is no such frame. */
bool session_refuse_large_frame(session *session, const error *error);

/* Sends a last error, about the connection itself. */
void session_close(session *session, const error *error);

size_t session_footprint(const session *session);
