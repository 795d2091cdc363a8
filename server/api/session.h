/* One client's conversation: decoded requests in, replies out to a sink, and no socket.
 *
 * Requests are taken in order. Writes go on to the write path without waiting for each other; anything else waits for
 * the writes before it, so it sees them and is answered after them. Streams send between requests.
 *
 * A front end either gives it one request at a time with session_submit(), or keeps pipelined requests itself and
 * takes each through the steps at the end of this file. */
#pragma once

#include "api/operations.h"
#include "api/shard_reads.h"
#include "api/stream.h"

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

static inline bool service_has_shards(const service *service) {
    const backend *cluster = service->database->backend;
    return cluster != NULL && cluster->shards > 1;
}

enum {
    TURN_US = 1000,                  /* of work on the loop, before other sessions have their turn */
    QUICK_REQUEST_BYTES = 128 << 10, /* larger ones are not even decoded on the loop */
};

/* What the client's protocol lets it say and hear. */
typedef enum exchange {
    EXCHANGE_ANY,
    EXCHANGE_ONE_REQUEST, /* It can send no credit, so a stream is held back only by the room for its replies. */
    EXCHANGE_ONE_REPLY,   /* Nor can it take a stream. */
} exchange;

typedef struct session {
    const service *service;
    reply_sink sink; /* writes to `output` */
    bytes output;
    size_t unsent; /* bytes taken from `output` that the client has yet to accept; the owner keeps this current */

    const Znear__Request *submitted; /* by session_submit(), and not yet answered; or NULL */
    arena submitted_memory;
    size_t submitted_bytes;

    open_stage stage;
    job_queue queue;
    job_list writes; /* for the owner to submit; each comes back through session_finish_write() */
    size_t pending_writes, pending_bytes;
    shard_reads shard_reads;
    stream *streams;
    size_t stream_count, stream_bytes;
    struct watch_source *watches; /* from the first watch on */
    bool relays;                  /* its client is another node, which acknowledges and counts the watches itself */
    void (*wake)(
        void *context); /* the owner's: from any thread, asks for session_run() since events or answers have come */
    void *wake_context;
    time_budget time_budget;
    int64_t began;    /* when the next request was first tried, by steady_us(); 0 if it has not been */
    int64_t finished; /* one reading of the clock for a run of finished writes; 0 between runs */

    exchange exchange; /* the owner's to set, as are the next two */
    int64_t deadline;  /* for every request, by steady_us(); 0 for none */
    bool has_token;    /* the owner authenticates it, so a hello needs no token */

    credential credential;
    rights rights;
    grant *grant;         /* NULL unless a token was needed, and is valid */
    uint64_t tokens_seen; /* the generation of the tokens from which `rights` comes */
    bool authenticated;
    const error *revocation;     /* NULL unless it is closing because of its token */
    bool waiting;                /* the next request waits for the pending writes */
    bool stuck_on_stream;        /* what needs a thread is the first stream, not the next request */
    bool closing;                /* a last error is in the output, or will follow the pending writes */
    int64_t started, last_input; /* by steady_us(); the owner keeps last_input current */
    atomic_bool abandoned;
    atomic_bool wrote; /* it has begun a write, which it never does once abandoned; the owner may clear this */
} session;

typedef enum session_need {
    NEEDS_NOTHING, /* until there is input, room for output, or a finished write */
    NEEDS_TURN,    /* it gave way to others with work left */
    NEEDS_THREAD,  /* for session_run_off_loop() */
} session_need;

/* Sets the time budget for one piece of work. A `timeout_us` of 0 leaves just the server's limit. */
void session_set_budget(session *session, int64_t since, int64_t timeout_us, bool off_loop);

/* The session must not move afterwards. Its sink's state starts as NULL, and is the owner's to set and free. */
void session_init(session *session, const service *service, const reply_format *format, int64_t now);

/* Stops its work, also on another thread. Returns whether it has begun any write. */
static inline bool session_abandon(session *session) {
    session->abandoned = true;
    return session->wrote;
}

/* No write may be pending. */
void session_destroy(session *session);

/* Takes on the token's rights. False if it has none. */
bool session_authenticate(session *session, credential credential);

/* Whether its token covers the indexes that the request names. */
bool session_covers(const session *session, const Znear__Request *request, error *error);

/* Leaves a request for session_run(); there must be no other. It lives in `memory`, which the session takes in exchange
 * for an empty arena. `size` is what it would be as protobuf. */
void session_submit(session *session, const Znear__Request *request, size_t size, arena *memory);

/* Answers a submitted request, and sends from the streams and watches until TURN_US after `start`. */
session_need session_run(session *session, workspace *workspace, int64_t start);

/* Does the one thing that needed a thread. Nothing else may touch the session meanwhile, except `abandoned`. */
void session_run_off_loop(session *session);

/* Replies to a finished job, and frees it. */
void session_finish_write(session *session, job *job, workspace *workspace);

/* Whether it may add to its output. */
bool session_has_room(const session *session);

/* Whether it may take another request now. */
bool session_is_ready(const session *session);

/* Nothing is owed to the client, save events and what needs more credit. */
bool session_is_idle(const session *session);

/* Enforces the limits on time and pinned memory, and the current tokens. Call it about once a second. */
void session_tick(session *session, int64_t now);

/* Sends a last error, about the connection itself. */
void session_close(session *session, const error *error);

size_t session_footprint(const session *session);

/* ---- The steps of one request ---- */

/* Unless it is ANSWERED, there has been no reply, and the request is to be tried again. */
typedef enum request_outcome {
    ANSWERED,
    MUST_WAIT,     /* until the pending writes are back */
    MUST_OFFLOAD,  /* off the loop */
    AWAITS_SHARDS, /* once shard_reads_block() is false; the session is woken then */
    MUST_SPLIT,    /* a batch: one by one */
} request_outcome;

/* Makes a call that lacks only its request. The error is left as it is, since it is large. */
static inline void session_new_call(session *session, workspace *workspace, int64_t now, call *call) {
    if (session->began == 0) session->began = now;
    call->database = session->service->database;
    call->workspace = workspace;
    call->time_budget = &session->time_budget;
    call->sink = &session->sink;
    call->session = session;
    call->unknown = NULL;
    call->batch = NULL;
    call->relayed = false;
    call->search = NULL;
    call->resumed = session->shard_reads.first;
    call->ahead = false;
    call->sent = NULL;
    call->job = NULL;
    call->stream = NULL;
}

/* Finds the call's operation, and sets its time budget from `since`. False if it must wait for the pending writes. */
bool session_start_call(session *session, call *call, int64_t since, bool off_loop);

/* Checks the request, handles it, and sends its reply or its error. */
request_outcome session_answer(session *session, call *call, int64_t now);

/* Answers all the requests of call->batch, or none. With one shard or none, that is ANSWERED or MUST_SPLIT. */
request_outcome session_answer_batch(session *session, call *call);

/* Sends the request or batch that follows those of session->shard_reads to the shards. False if it must wait for its
 * turn. */
bool session_send_ahead(session *session, call *call);

/* Sends the error for a request that could not be decoded. */
void session_refuse(session *session, uint64_t id, const error *error);
