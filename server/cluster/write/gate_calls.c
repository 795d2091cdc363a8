#include "cluster/write/gate_calls.h"

bool gate_result_take(bytes *results, uint32_t *code, gate_status *status, bytes *rest) {
    rpc_result result;
    bytes payload;
    if (!result_take(results, &result, &payload) || payload.size < sizeof *status) return false;
    *code = result.code;
    memcpy(status, payload.data, sizeof *status);
    *rest = (bytes){payload.data + sizeof *status, payload.size - sizeof *status};
    return true;
}

bool gates_call(node *node, shard_call *fanout, shard_set shards, gate_call call, gate_status *statuses,
                deadline deadline, error *error) {
    log_entry_head head = {(uint32_t)(sizeof call.order + call.groups.size), LOG_ENTRY_GATE, call.least_version};
    FOR_EACH_SHARD (shard, shards) {
        bytes *entry = shard_call_begin(&fanout[shard], (rpc_request){.method = RPC(SUBMIT)});
        bytes_append(entry, &head, sizeof head);
        bytes_append(entry, &call.order, sizeof call.order);
        bytes_append(entry, call.groups.data, call.groups.size);
    }
    bool answered = fanout_run(node, fanout, shards, deadline, error);
    if (!answered && error->code != CODE(OUTCOME_UNKNOWN)) return false;
    FOR_EACH_SHARD (shard, shards) {
        bytes results = fanout[shard].body;
        if (fanout[shard].failed || !gate_result_take(&results, &(uint32_t){0}, &statuses[shard], &fanout[shard].body))
            return FAIL_FOR_NOW(error, "the log of shard %zu did not answer", shard);
    }
    return true;
}

bool gate_await_release(node *node, shard_call *fanout, size_t shard, uint64_t hold, deadline deadline, error *error) {
    gate_status statuses[MAX_SHARDS];
    for (int64_t start = steady_us(), waited = 0; waited < MILLISECONDS(MAX_HOLD_MS); waited = steady_us() - start) {
        usleep((useconds_t)MIN(MILLISECONDS(2) + waited / 4, MILLISECONDS(100)));
        if (!deadline_check(deadline, error)) return false;
        if (!gates_call(node, fanout, only_shard(shard), (gate_call){{GATE_LOOK}}, statuses, deadline, error) ||
            statuses[shard].hold != hold)
            break; /* If the shard is in trouble, the write itself finds that out. */
    }
    return true;
}
