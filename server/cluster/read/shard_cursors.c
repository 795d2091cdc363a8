#include "cluster/read/shard_cursors.h"

static void count_memory(shard_cursors *self) {
    self->source.bytes = 0;
    FOR_EACH_SHARD (shard,
                    all_shards(self->node)) /* Three times: the response, its unpacked form, and the shard's cursor. */
        self->source.bytes += sizeof(shard_call) + 3 * self->fanout[shard].response.capacity;
}

void *shard_cursors_open(node *node, call *call, shard_call *fanout, size_t size, stream_source source, uint64_t credit,
                         uint64_t limit) {
    if (!stream_new(call, credit, limit)) return NULL;
    shard_cursors *self = calloc(1, size);
    if (self == NULL) {
        (void)FAIL_MEMORY(&call->error);
        return NULL;
    }
    *self = (shard_cursors){source, node, fanout, steady_us()};
    count_memory(self);
    call->stream->source = &self->source;
    return self;
}

bool shard_cursors_pull(shard_cursors *self, shard_set shards, uint64_t credit, const time_budget *time_budget,
                        error *error) {
    if (steady_us() - self->kept_at > self->node->options.limits.idle_us / 16) {
        fanout_notify_cursors(self->node, self->fanout, RPC(KEEP_CURSOR));
        self->kept_at = steady_us();
    }
    FOR_EACH_SHARD (shard, shards)
        shard_call_begin(&self->fanout[shard],
                         (rpc_request){.method = RPC(FETCH), .cursor = self->fanout[shard].cursor, .credit = credit});
    bool pulled = fanout_run(self->node, self->fanout, shards, deadline_of(time_budget), error);
    count_memory(self);
    return pulled;
}

void shard_cursors_free(stream_source *source) {
    shard_cursors *self = (shard_cursors *)source;
    fanout_free(self->node, self->fanout);
    free(self);
}
