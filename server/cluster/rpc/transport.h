/* Calls between nodes, of any size, cut into fragments that each fit a plain NATS message.
 *
 * A caller discovers a ready node of a shard through the shard's queue group, and then talks to that node directly, so
 * that it knows whom it is waiting for. A node that is working on a call sends a keepalive four times a second. Retries
 * are left to fanout.c. Every fragment waits for the pacer. */
#pragma once

#include "cluster/rpc/pacer.h"

enum { RPC_THREADS = 32, RPC_SUBSCRIPTIONS = 4 };

typedef enum outbound_state {
    OUTBOUND_WAITING,
    OUTBOUND_ANSWERED,
    OUTBOUND_UNDELIVERED, /* the node certainly did not get it */
    OUTBOUND_LOST,        /* a fragment went missing, or the node fell silent */
    OUTBOUND_UNREADABLE,  /* one end could not read what the other sent */
    OUTBOUND_LATE,        /* its deadline passed */
} outbound_state;

/* For a call that no thread waits for: `ended` is called once, from any thread. It must not call the transport. */
typedef struct outbound_listener {
    void (*ended)(void *context);
    void *context;
    int64_t deadline; /* by steady_us() */
} outbound_listener;

typedef struct outbound_call {
    id_entry by_id; /* its id is 0 unless the transport knows the call */
    LIST_ENTRY(outbound_call) in_transport;
    outbound_state state;
    int64_t last_heard;
    pthread_cond_t ended;
    outbound_listener listener;
    bytes *response;
} outbound_call;

/* How the transport hands inbound calls to the node. These run on many threads at once. */
typedef struct rpc_handlers {
    void *context;
    bool (*is_ready)(void *context, bool stale);
    void (*handle)(void *context, bytes request, bytes *response);
    bool (*handle_quickly)(void *context, bytes request, bytes *response); /* false if it is for handle() */
    void (*tick)(void *context);                                           /* runs a few times a second */
} rpc_handlers;

typedef struct node_choice {
    uint64_t node;
    int64_t chosen_at, failing_since;
} node_choice;

/* Starts as {0}. */
typedef struct rpc_transport {
    const nats_client *nats;
    pacer *pacer;
    rpc_handlers handlers;
    nats_listener listeners[RPC_SUBSCRIPTIONS];
    thread threads[RPC_THREADS], keepalive_thread;
    _Atomic int64_t quick_call_us; /* how long the latest handle_quickly() took */

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t queued;
    bool closing;
    uint64_t last_id;
    id_table outbound_by_id;
    LIST_HEAD(, outbound_call) outbound_calls;
    struct inbound_call *inbound_calls; /* calls from others, oldest first */
    node_choice choices[2][MAX_SHARDS]; /* by whether stale data will do, and then by shard */
} rpc_transport;

/* Call rpc_stop() whatever this returns, and rpc_destroy() after nats_client_close(). */
bool rpc_start(rpc_transport *rpc, pacer *pacer, rpc_handlers handlers, error *error);
void rpc_stop(rpc_transport *rpc);
void rpc_destroy(rpc_transport *rpc);

/* Sets *node to a node of the shard that was ready within the last second. */
bool rpc_choose_node(rpc_transport *rpc, size_t shard, bool stale, uint64_t *node, error *error);

/* The same without waiting: 0 if a node would have to be discovered. */
uint64_t rpc_chosen_node(rpc_transport *rpc, size_t shard, bool stale);

/* Drops the cached choice, so that the next rpc_choose_node() discovers a node again. */
void rpc_forget_node(rpc_transport *rpc, size_t shard);

/* Sends a small request, to which the node sends no response. */
void rpc_notify(rpc_transport *rpc, uint64_t node, const bytes *request);

/* Waits until the request has been sent. Call rpc_await() afterwards. */
void rpc_send(rpc_transport *rpc, uint64_t node, const bytes *request, outbound_call *outbound, bytes *response);

/* Sends the request if the pacer has room for all of it now. If so, call rpc_await() once the listener has been told,
 * or rpc_cancel(). */
bool rpc_try_send(rpc_transport *rpc, uint64_t node, const bytes *request, outbound_call *outbound, bytes *response,
                  outbound_listener listener);

/* Waits for the call to end. */
outbound_state rpc_await(rpc_transport *rpc, outbound_call *outbound, deadline deadline);

/* Forgets the call, if it is under way. Its listener is not told after this. */
void rpc_cancel(rpc_transport *rpc, outbound_call *outbound);
