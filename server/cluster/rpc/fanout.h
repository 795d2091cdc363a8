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

/* Makes the request of each of `shards` a READ, with the options in `head`. */
void fanout_begin_read(shard_call *fanout, shard_set shards, rpc_request head, const Znear__Request *request);

/* Sends the calls for `shards` and waits for them. A read is retried on other nodes of its shard, and a write only if
 * it certainly did not reach the log. Returns false, with the lowest shard's error, if any failed. */
bool fanout_run(node *node, shard_call *fanout, shard_set shards, deadline deadline, error *error);

/* Whether the replies to a READ are about the same index, with the same fields. */
bool fanout_schemas_agree(const shard_call *fanout, shard_set shards);

/* ---- For event loops, since none of these waits ---- */

/* Makes the call to this node's shard. False unless it has succeeded. */
bool fanout_run_own_quickly(node *node, shard_call *fanout, int64_t deadline);

/* Sends the calls for `shards`, which are all others. The listener is told of the end of each. False if one cannot be
 * sent now, and fanout_free() then cancels the rest. */
bool fanout_try_send(node *node, shard_call *fanout, shard_set shards, outbound_listener listener);

/* Reads the responses, once all those calls have ended. Fails as fanout_run() does, but retries nothing. */
bool fanout_collect(node *node, shard_call *fanout, shard_set shards, error *error);

/* ---- Cursors and readiness ---- */

/* Sends KEEP_CURSOR or CLOSE_CURSOR for every open cursor, and waits for no response. */
void fanout_notify_cursors(node *node, shard_call *fanout, rpc_method method);

/* Whether the shard has a node that was ready a moment ago. */
bool shard_is_ready(node *node, size_t shard, error *error);
