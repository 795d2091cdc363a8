/* Calls between nodes, of any size, cut into fragments that each fit a plain NATS message.
 *
 * A caller discovers a ready node of a shard through the shard's queue group, and then talks to that node directly, so
 * that it knows whom it is waiting for. A node that is working on a call sends a keepalive four times a second. Retries
 * are left to fanout.c. */
#pragma once

#include "cluster/nats/connection.h"

enum { RPC_THREADS = 32, RPC_SUBSCRIPTIONS = 4 };

typedef enum outbound_state {
    OUTBOUND_WAITING,
    OUTBOUND_ANSWERED,
    OUTBOUND_UNDELIVERED, /* the node certainly did not get it */
    OUTBOUND_LOST,        /* a fragment went missing, or the node fell silent */
    OUTBOUND_UNREADABLE,  /* one end could not read what the other sent */
} outbound_state;

typedef struct outbound_call {
    struct outbound_call *next;
    uint64_t id;
    outbound_state state;
    int64_t last_heard;
    pthread_cond_t ended;
    bytes *response;
} outbound_call;

/* How the transport hands inbound calls to the node. These run on many threads at once. */
typedef struct rpc_handlers {
    void *context;
    bool (*is_ready)(void *context, bool stale);
    void (*handle)(void *context, bytes request, bytes *response);
    void (*tick)(void *context); /* runs a few times a second */
} rpc_handlers;

typedef struct node_choice {
    uint64_t node;
    int64_t chosen_at, failing_since;
} node_choice;

/* Starts as {0}. */
typedef struct rpc_transport {
    const nats_client *nats;
    rpc_handlers handlers;
    nats_listener listeners[RPC_SUBSCRIPTIONS];
    thread threads[RPC_THREADS], keepalive_thread;

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t queued;
    bool closing;
    uint64_t last_id;
    outbound_call *outbound_calls;
    struct inbound_call *inbound_calls; /* calls from others, oldest first */
    node_choice choices[2][MAX_SHARDS]; /* by whether stale data will do, and then by shard */
} rpc_transport;

/* Call rpc_stop() whatever this returns, and rpc_destroy() after nats_client_close(). */
bool rpc_start(rpc_transport *rpc, const nats_client *nats, rpc_handlers handlers, error *error);
void rpc_stop(rpc_transport *rpc);
void rpc_destroy(rpc_transport *rpc);

/* Sets *node to a node of the shard that was ready within the last second. */
bool rpc_choose_node(rpc_transport *rpc, size_t shard, bool stale, uint64_t *node, error *error);

/* Drops the cached choice, so that the next rpc_choose_node() discovers a node again. */
void rpc_forget_node(rpc_transport *rpc, size_t shard);

/* Call rpc_await() afterwards. With `outbound` NULL the call is one-way: the node sends no response. */
void rpc_send(rpc_transport *rpc, uint64_t node, const bytes *request, outbound_call *outbound, bytes *response);

/* Waits for the call to end. Returns OUTBOUND_WAITING if the deadline passed first. */
outbound_state rpc_await(rpc_transport *rpc, outbound_call *outbound, deadline deadline);
