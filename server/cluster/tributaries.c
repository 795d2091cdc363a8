#include "cluster/tributaries.h"

static void count_memory(tributaries *self) {
    self->source.bytes = 0;
    FOR_EACH_SHARD (shard, all_shards(self->node)) /* The reply, unpacked, and the shard's cursor take as much again. */
        self->source.bytes += sizeof(errand) + 3 * self->errands[shard].answer.capacity;
}

void *tributaries_open(node *node, call *call, errand *errands, size_t size, stream_source source, uint64_t credit,
                       uint64_t limit) {
    if (!stream_new(call, credit, limit)) return NULL;
    tributaries *self = calloc(1, size);
    if (self == NULL) {
        (void)FAIL_MEMORY(&call->error);
        return NULL;
    }
    *self = (tributaries){source, node, errands, steady_us()};
    count_memory(self);
    call->stream->source = &self->source;
    return self;
}

bool tributaries_pull(tributaries *self, shard_set shards, uint64_t credit, const time_budget *time_budget,
                      error *error) {
    if (steady_us() - self->kept_at > self->node->options.limits.idle_us / 16) {
        errands_tell(self->node, self->errands, ASK_KEEP);
        self->kept_at = steady_us();
    }
    FOR_EACH_SHARD (shard, shards)
        errand_begin(&self->errands[shard], (question_head){ASK_MORE, false, self->errands[shard].cursor, credit});
    bool pulled = errands_run(self->node, self->errands, shards, patience_of(time_budget), error);
    count_memory(self);
    return pulled;
}

void tributaries_free(stream_source *source) {
    tributaries *self = (tributaries *)source;
    errands_free(self->node, self->errands);
    free(self);
}
