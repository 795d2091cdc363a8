/* One request being answered. Handlers map a request to a reply, a job or a stream, and know nothing of sockets. */
#pragma once

#include "api/reply_sink.h"
#include "write/database.h"

/* Memory that one thread reuses from request to request. Starts as {0}. */
typedef struct workspace {
    arena arena;
    znear_results results;
    size_t unpacked; /* its share of the memory for large frames, which the frame reader gives back */
    bytes scratch;
    lease lease; /* its entry is kept for a run of requests that had all arrived before it was taken */
} workspace;

/* Leaves it ready for use again. */
void workspace_release(workspace *workspace);

/* How long the work on one reply may go on. */
typedef struct time_budget {
    bool off_loop;                        /* off the event loop, so it may wait for locks and run to the deadline */
    int threads;                          /* that it may use once it is off the loop */
    int64_t deadline;                     /* by steady_us() */
    int64_t slice_end;                    /* on the loop; 0 until the work first looks at the clock */
    bool overran;                         /* it needs a thread of its own, and should be tried again there */
    const atomic_bool *abandoned;         /* no one is waiting for the reply any more */
    const atomic_bool *evicting;          /* of the index whose snapshot the work holds; may be NULL */
    bool evicted;                         /* `evicting` stopped the work */
    void (*while_running)(void *context); /* is called now and then off the loop; may be NULL */
    void *context;
    size_t kept_output; /* the output's size after while_running() last added to it */
} time_budget;

znear_watch time_budget_watch(time_budget *time_budget);

/* Adds to a TIMEOUT which limit it was. `timeout_us` is the request's own, or 0. */
void name_time_limit(error *error, int64_t timeout_us, const limits *limits);

/* The same for work that had this time budget, which an eviction may have stopped instead. */
void explain_stop(const time_budget *time_budget, int64_t timeout_us, const limits *limits, error *error);

#define EVICTED_MESSAGE "the server is nearly full, and a write needed the memory that this request's snapshot keeps"

/* What another node says about a `nearest` that it has relayed. */
typedef struct relayed_search {
    bool is_batch;             /* it stands for a batch of requests */
    bool parameters_per_point; /* the filter has those of each point in turn */
    const double *bounds;      /* for each point, the greatest distance that is of use; may be NULL */
    size_t bound_count;
} relayed_search;

typedef struct call {
    database *database;
    workspace *workspace;
    time_budget *time_budget;
    const Znear__Request *request;
    const reply_sink *sink;
    const struct operation *operation; /* the request's row in the table */
    struct session *session;           /* NULL for a request from another node */

    const ProtobufCMessageDescriptor *unknown; /* a part of the request that is from a later protocol, or NULL */
    const struct request_batch *batch;         /* the requests that this one stands for; NULL if it is alone */
    int64_t arrived;                           /* by steady_us(), and no earlier than the request did */
    bool relayed; /* from another shard, which has looked up the stored point that a search starts from */
    const relayed_search *search; /* may be NULL */
    struct shard_read *resumed;   /* what an earlier try of this request has sent to the shards, or NULL */
    bool ahead;                   /* it is not the request's turn, so it may only be sent to the shards */

    error error;             /* why a handler returned false */
    job *job;                /* what a write leaves for the write path */
    struct stream *stream;   /* what a stream leaves for the session */
    struct shard_read *sent; /* what a cluster's read leaves for the session, though it returns false */
} call;

/* Sends work that is plainly long, or would wait, off the loop before any of it is done. */
static inline bool may_run_here(const call *call, bool quick) {
    if (quick || call->time_budget->off_loop) return true;
    call->time_budget->overran = true;
    return false;
}

/* Puts the index or polytope that the request names in the workspace's lease. */
bool lease_named(call *call);

/* Leaves the mutation, under the request's name, for the write path. */
bool make_job(call *call, mutation *mutation);

/* Returns false with call->error set, or with time_budget->overran if it must be called again off the loop. */
typedef bool handler(call *call);
