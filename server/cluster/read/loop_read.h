/* Short reads across shards that need no thread. The event loop reads this node's shard, sends the request to the
 * others, and serves its other connections until they have answered. Whatever is slow, large or goes wrong is left to a
 * thread, which asks the shards anew. */
#pragma once

#include "api/call.h"
#include "cluster/rpc/fanout.h"

/* `fanout` has the requests for `shards`, and `k` is their bounded_k(). Returns true if this node's shard was the only
 * one, and has answered. Otherwise sets call->sent, which takes ownership of the fanout, or sends the call off the
 * loop. */
bool loop_read_send(node *node, call *call, shard_call *fanout, shard_set shards, size_t k);

typedef enum loop_read_outcome { LOOP_READ_ANSWERED, LOOP_READ_FAILED, LOOP_READ_NEEDS_THREAD } loop_read_outcome;

/* What came of call->resumed. An answer is in *fanout, which is borrowed, and a failure in call->error. */
loop_read_outcome loop_read_resume(call *call, shard_call **fanout);
