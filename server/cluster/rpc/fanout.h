/* Fan-out: one call to each of several shards, all sent at once. A fanout is an array with a shard_call for every
 * shard. The call to this node's own shard goes straight to its service, without NATS. */
#pragma once

#include "cluster/node.h"

typedef struct shard_call {
    rpc_request request_head;
    bytes request;         /* a slot for the head, which is packed at each attempt, and then the body */
    uint64_t node, cursor; /* the node that responded, and the cursor that is open there or 0 */

    bool failed;
    error error;
    rpc_response head;
    bytes body;                /* borrowed from `response` */
    const Znear__Reply *reply; /* the body unpacked, for READ and FETCH; never an error reply */

    bytes response;
    arena arena;
    outbound_call outbound;
} shard_call;

/* Makes a call for every shard. NULL if memory ran out. */
shard_call *fanout_new(const node *node);

/* Also closes the cursors that are still open. Accepts NULL. */
void fanout_free(node *node, shard_call *fanout);

/* Starts a new request, and returns the buffer to which the caller appends the body. */
bytes *shard_call_begin(shard_call *shard_call, rpc_request head);

/* Makes the request a READ. `credit` is for the first reply of a stream. */
void shard_call_begin_read(shard_call *shard_call, const Znear__Request *request, uint64_t credit);

/* Sends the calls for `shards` and waits for them. A read is retried on other nodes of its shard, and a write only if
 * it certainly did not reach the log. Returns false, with the lowest shard's error, if any failed. */
bool fanout_run(node *node, shard_call *fanout, shard_set shards, deadline deadline, error *error);

/* Sends KEEP_CURSOR or CLOSE_CURSOR for every open cursor, and waits for no response. */
void fanout_notify_cursors(node *node, shard_call *fanout, rpc_method method);

/* Whether the shard has a node that was ready a moment ago. */
bool shard_is_ready(node *node, size_t shard, error *error);
