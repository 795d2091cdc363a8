#include "cluster/read/loop_read.h"

#include <assert.h>

#include "api/session.h"
#include "cluster/read/bounds.h"

enum {
    MERGED_BYTES = 1 << 20, /* about the most that a loop merges */
    SLACK_BYTES = 16 << 10, /* Another shard's answer may be this much more than twice that of this node's. */
};

typedef struct loop_read {
    shard_read in_session;
    node *node;
    const session *session;
    shard_call *fanout;
    shard_set shards, others;
    atomic_int unanswered;
    bool collected;
    loop_read_outcome outcome;
} loop_read;

static void free_read(shard_read *read) {
    loop_read *self = CONTAINER_OF(read, loop_read, in_session);
    fanout_free(self->node, self->fanout);
    free(self);
}

/* The transport calls this under its lock, which free_read() must take too. */
static void note_answer(void *context) {
    loop_read *self = context;
    if (--self->unanswered > 0) return;
    self->in_session.ended = true;
    self->session->wake(self->session->wake_context);
}

static bool read_own_shard(node *node, const call *call, shard_call *fanout, shard_set others, size_t k) {
    shard_call *own = &fanout[node->options.shard];
    own->request_head.most_bytes = MERGED_BYTES / (1 + __builtin_popcountll(others));
    if (!fanout_run_own_quickly(node, fanout, call->time_budget->deadline)) return false;
    if (k > 0) bounds_add(fanout, others, own->reply->rows, k);
    return true;
}

static bool send_to_others(node *node, call *call, shard_call *fanout, shard_set shards, shard_set others) {
    loop_read *self = malloc(sizeof *self);
    if (self == NULL) return false;
    size_t own_bytes = fanout[node->options.shard].response.size;
    size_t each = sizeof *fanout + fanout[__builtin_ctzll(shards)].request.size + 2 * own_bytes;
    *self = (loop_read){{.bytes = node->options.shards * each, .ended = others == 0, .free = free_read},
                        node,
                        call->session,
                        fanout,
                        shards,
                        others,
                        __builtin_popcountll(others)};
    FOR_EACH_SHARD (shard, others) fanout[shard].request_head.most_bytes = (uint32_t)(2 * own_bytes + SLACK_BYTES);
    if (fanout_try_send(node, fanout, others, (outbound_listener){note_answer, self, call->time_budget->deadline})) {
        call->sent = &self->in_session;
        return true;
    }
    FOR_EACH_SHARD (shard, others) rpc_cancel(&node->rpc, &fanout[shard].outbound);
    free(self);
    return false;
}

bool loop_read_send(node *node, call *call, shard_call *fanout, shard_set shards, size_t k) {
    shard_set others = shards & ~only_shard(node->options.shard);
    if (others != shards && !read_own_shard(node, call, fanout, others, k)) return may_run_here(call, false);
    if (others == 0 && !call->ahead) return true;
    if (!send_to_others(node, call, fanout, shards, others)) may_run_here(call, false);
    return false;
}

/* A missing index or a difference in fields may pass once the catalogs have been synced. */
static loop_read_outcome collect(loop_read *self, error *error) {
    if (fanout_collect(self->node, self->fanout, self->others, error))
        return fanout_schemas_agree(self->fanout, self->shards) ? LOOP_READ_ANSWERED : LOOP_READ_NEEDS_THREAD;
    return error->not_ready || error->code == CODE(NOT_FOUND) ? LOOP_READ_NEEDS_THREAD : LOOP_READ_FAILED;
}

loop_read_outcome loop_read_resume(call *call, shard_call **fanout) {
    loop_read *self = CONTAINER_OF(call->resumed, loop_read, in_session);
    assert(self->in_session.ended);
    if (!self->collected) self->outcome = collect(self, &call->error);
    self->collected = true;
    *fanout = self->fanout;
    return self->outcome;
}
