/* Errands: a question for each of several shards, put to all at once. This node's own shard is asked directly. */
#pragma once

#include "cluster/node.h"

typedef struct shard_call {
    rpc_request request_head;
    bytes request;         /* a slot for the head, which is packed at each attempt, and then the body */
    uint64_t node, cursor; /* who answered, and the stream that is open there */

    bool failed;
    error error;
    rpc_response head;
    bytes body;                /* borrowed from `response` */
    const Znear__Reply *reply; /* the body, if the question asks for one; never an error */

    bytes response;
    arena arena;
    outbound_call outbound;
} shard_call;

/* One for every shard; NULL if memory ran out. */
shard_call *fanout_new(const node *node);

/* Ends their streams. Accepts NULL. */
void fanout_free(node *node, shard_call *fanout);

/* Starts a new question, and returns it for the caller to append the body. */
bytes *shard_call_begin(shard_call *shard_call, rpc_request head);

/* Makes the question an RPC(READ). `credit` is for the first reply of a stream. */
void shard_call_begin_read(shard_call *shard_call, const Znear__Request *request, uint64_t credit);

/* A read is tried on other nodes of its shard, and orders are if they certainly did not reach the log. Returns false,
 * with the lowest shard's error, if any failed. */
bool fanout_run(node *node, shard_call *fanout, shard_set shards, deadline deadline, error *error);

/* Sends RPC(KEEP_CURSOR) or RPC(CLOSE_CURSOR) about every open stream, and waits for nothing. */
void fanout_notify_cursors(node *node, shard_call *fanout, rpc_method method);

/* Whether the shard has a node that was ready a moment ago. */
bool shard_is_ready(node *node, size_t shard, error *error);
