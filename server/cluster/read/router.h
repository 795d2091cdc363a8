/* Clients' reads in a cluster: each is scattered to the shards that it concerns, and their replies are merged. */
#pragma once

#include "api/stream.h"
#include "cluster/rpc/fanout.h"

/* Serves the call in place of its operation's handler, which reads only the local shard. */
bool read_router_serve(node *node, call *call);

/* Runs the handler here, once this node has every write to its shard that was acknowledged before the call arrived. */
bool read_locally_with(node *node, call *call, handler *handle);

static inline deadline deadline_of(const time_budget *time_budget) {
    return (deadline){time_budget->deadline, time_budget->abandoned};
}

/* Sends a read to every shard, until all reply about the same index. `credit` is for the first reply of a stream. */
bool ask_all_shards(node *node, shard_call *fanout, const Znear__Request *request, uint64_t credit,
                    const time_budget *time_budget, error *error);

/* Makes call->stream for a Range with zones, which every shard has accepted. */
bool zone_range_open(node *node, call *call, row_shape shape);

/* These make call->stream, and take ownership of the fanout if they succeed. For the first, it has every shard's first
 * reply. */
bool merged_stream_open(node *node, call *call, shard_call *fanout, row_shape shape, uint64_t credit, uint64_t limit);
bool backup_open(node *node, call *call, shard_call *fanout);
