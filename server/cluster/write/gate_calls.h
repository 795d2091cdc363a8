/* Orders to the shards' gates; log/write_gate.h has their meanings. */
#pragma once

#include "cluster/rpc/fanout.h"

enum { MAX_HOLD_MS = 8000 };

/* `groups` and `least_version` are for GATE_SEAL. */
typedef struct gate_call {
    gate_order order;
    bytes groups;
    uint64_t least_version;
} gate_call;

/* Sets statuses[shard] for each of the shards, and leaves the rest of its result as the body of its call. Any order may
 * be repeated, so a failure is never OUTCOME_UNKNOWN. */
bool gates_call(node *node, shard_call *fanout, shard_set shards, gate_call call, gate_status *statuses,
                deadline deadline, error *error);

/* Takes the result of a gate's entry off the front of `results`. Sets *rest to what follows the status in it. */
bool gate_result_take(bytes *results, uint32_t *code, gate_status *status, bytes *rest);

/* Waits until the shard's hold with this number has ended, or has lasted as long as any may. */
bool gate_await_release(node *node, shard_call *fanout, size_t shard, uint64_t hold, deadline deadline, error *error);
