#include "cluster/rpc/fanout.h"

#include <assert.h>

enum { READ_ATTEMPTS = 4 };

static const int64_t SUBMIT_FOR = SECONDS(15); /* NATS may take several seconds to elect a leader. */
static const atomic_bool never;

shard_call *fanout_new(const node *node) {
    return calloc(node->options.shards, sizeof(shard_call));
}

void fanout_free(node *node, shard_call *fanout) {
    if (fanout == NULL) return;
    fanout_notify_cursors(node, fanout, RPC(CLOSE_CURSOR));
    FOR_EACH_SHARD (shard, all_shards(node)) {
        rpc_cancel(&node->rpc, &fanout[shard].outbound);
        bytes_release(&fanout[shard].request);
        bytes_release(&fanout[shard].response);
        arena_release(&fanout[shard].arena);
    }
    free(fanout);
}

bytes *shard_call_begin(shard_call *shard_call, rpc_request head) {
    if (shard_call->request.failed) bytes_release(&shard_call->request);
    shard_call->request.size = 0;
    shard_call->request_head = head;
    bytes_append(&shard_call->request, &(rpc_header){0}, RPC_HEADER_BYTES);
    return &shard_call->request;
}

void fanout_begin_read(shard_call *fanout, shard_set shards, rpc_request head, const Znear__Request *request) {
    size_t size = znear__request__get_packed_size(request);
    head.method = RPC(READ);
    head.stale = request->stale;
    const uint8_t *packed = NULL;
    FOR_EACH_SHARD (shard, shards) {
        bytes *out = shard_call_begin(&fanout[shard], head);
        uint8_t *room = bytes_room(out, size);
        if (room == NULL) continue;
        if (packed != NULL)
            memcpy(room, packed, size);
        else
            znear__request__pack(request, room);
        packed = room;
        out->size += size;
    }
}

void fanout_notify_cursors(node *node, shard_call *fanout, rpc_method method) {
    FOR_EACH_SHARD (shard, all_shards(node)) {
        shard_call *shard_call = &fanout[shard];
        rpc_request head = {.method = method, .cursor = shard_call->cursor};
        if (shard_call->cursor == 0) continue;
        _Alignas(8) rpc_header header = rpc_pack(&znear__rpc__request__descriptor, &head.base);
        bytes request = {(uint8_t *)&header, sizeof header}, response = {0};
        if (shard == node->options.shard)
            shard_service_handle(&node->service, request, &never, &response);
        else
            rpc_notify(&node->rpc, shard_call->node, &request);
        bytes_release(&response);
        if (method == RPC(CLOSE_CURSOR)) shard_call->cursor = 0;
    }
}

bool shard_is_ready(node *node, size_t shard, error *error) {
    return shard == node->options.shard ? replica_is_ready(&node->replica, false, error)
                                        : rpc_choose_node(&node->rpc, shard, false, &(uint64_t){0}, error);
}

static bool read_reply(shard_call *shard_call) {
    frame frame;
    shard_call->reply = shard_call->body.size > 0 && frame_find(shard_call->body.data, shard_call->body.size,
                                                                MAX_FRAME_BYTES, &frame) == FRAME_WHOLE
                            ? frame_unpack(&frame, &znear__reply__descriptor, &shard_call->arena)
                            : NULL;
    if (shard_call->reply == NULL) return FAIL(&shard_call->error, UNAVAILABLE, "a shard's answer cannot be read");
    if (shard_call->reply->result_case != ZNEAR__REPLY__RESULT_ERROR) return true;
    const Znear__Error *wire = shard_call->reply->error;
    set_error(&shard_call->error, wire->code, "%.*s", (int)wire->message.len, (const char *)wire->message.data);
    return false;
}

static bool refuse_silence(shard_call *shard_call, size_t shard) {
    if (shard_call->request_head.method == RPC(SUBMIT))
        return FAIL(&shard_call->error, OUTCOME_UNKNOWN, "the node of shard %zu that took the write fell silent",
                    shard);
    if (shard_call->request_head.method == RPC(FETCH))
        return FAIL(&shard_call->error, UNAVAILABLE, "the node of shard %zu that held the stream is gone", shard);
    return FAIL_FOR_NOW(&shard_call->error, "the node of shard %zu that took the request fell silent", shard);
}

/* The other node may have acted on the call, so the outcome of a write is unknown. */
static bool refuse_unreadable(shard_call *shard_call, size_t shard) {
    set_error(
        &shard_call->error, shard_call->request_head.method == RPC(SUBMIT) ? CODE(OUTCOME_UNKNOWN) : CODE(UNAVAILABLE),
        "this node, with znear %s, and a node of shard %zu cannot read each other's messages", znear_version(), shard);
    return false;
}

static bool read_response(shard_call *shard_call, size_t shard) {
    const bytes *response = &shard_call->response;
    if (response->failed) return refuse_silence(shard_call, shard);
    if (!rpc_open(&znear__rpc__response__descriptor, *response, &shard_call->head.base, &shard_call->body))
        return refuse_unreadable(shard_call, shard);
    shard_call->cursor = shard_call->head.cursor;
    if (shard_call->head.code == 0)
        return (shard_call->request_head.method != RPC(READ) && shard_call->request_head.method != RPC(FETCH)) ||
               read_reply(shard_call);
    set_error(&shard_call->error, (Znear__Error__Code)shard_call->head.code, "%.*s", (int)shard_call->body.size,
              (const char *)shard_call->body.data);
    shard_call->error.not_ready = shard_call->head.not_ready;
    return false;
}

static bool prepare_call(const node *node, shard_call *shard_call, int64_t deadline) {
    if (shard_call->request.failed) return FAIL_MEMORY(&shard_call->error);
    if (shard_call->response.failed) bytes_release(&shard_call->response);
    shard_call->response.size = 0;
    rpc_request *head = &shard_call->request_head;
    head->timeout_us = MIN(deadline - steady_us(), node->options.limits.request_us);
    rpc_header header = rpc_pack(&znear__rpc__request__descriptor, &head->base);
    assert(shard_call->request.size >= sizeof header);
    memcpy(shard_call->request.data, &header, sizeof header);
    return true;
}

static bool send_call(node *node, shard_call *shard_call, size_t shard, deadline deadline) {
    const rpc_request *head = &shard_call->request_head;
    if (!prepare_call(node, shard_call, deadline.at)) return false;
    if (shard == node->options.shard) return true;
    if (head->method != RPC(FETCH) &&
        !rpc_choose_node(&node->rpc, shard, head->stale, &shard_call->node, &shard_call->error))
        return false;
    rpc_send(&node->rpc, shard_call->node, &shard_call->request, &shard_call->outbound, &shard_call->response);
    return true;
}

static bool await_call(node *node, shard_call *shard_call, size_t shard, deadline deadline) {
    rpc_method method = shard_call->request_head.method;
    /* A submitted write cannot be cancelled, so wait without a deadline: the node that took it gives up by itself. */
    outbound_state state = rpc_await(&node->rpc, &shard_call->outbound,
                                     method == RPC(SUBMIT) ? (struct deadline){INT64_MAX, &never} : deadline);
    if (state == OUTBOUND_ANSWERED) return read_response(shard_call, shard);
    if (state == OUTBOUND_LATE) return FAIL_TIMEOUT(&shard_call->error);
    rpc_forget_node(&node->rpc, shard);
    if (state == OUTBOUND_UNREADABLE) return refuse_unreadable(shard_call, shard);
    if (state == OUTBOUND_LOST || method == RPC(FETCH)) return refuse_silence(shard_call, shard);
    return FAIL_FOR_NOW(&shard_call->error, "a node of shard %zu has left", shard);
}

/* Returns the shards that are worth asking again. */
static shard_set run_once(node *node, shard_call *fanout, shard_set shards, deadline deadline) {
    size_t own = node->options.shard;
    shard_set sent = 0, again = 0;
    FOR_EACH_SHARD (shard, shards) {
        fanout[shard].failed = !send_call(node, &fanout[shard], shard, deadline);
        if (!fanout[shard].failed) sent |= only_shard(shard);
    }
    if (sent & only_shard(own)) {
        shard_service_handle(&node->service, fanout[own].request, deadline.abandoned, &fanout[own].response);
        fanout[own].failed = !read_response(&fanout[own], own);
    }
    FOR_EACH_SHARD (shard, sent & ~only_shard(own))
        fanout[shard].failed = !await_call(node, &fanout[shard], shard, deadline);
    FOR_EACH_SHARD (shard, shards) {
        const shard_call *shard_call = &fanout[shard];
        if (!shard_call->failed || !shard_call->error.not_ready) continue;
        rpc_forget_node(&node->rpc, shard);
        /* A read that this node cannot serve goes back to the client, which can try another node. A write is always
         * retried, since other shards may have applied their parts. */
        if (shard_call->request_head.method == RPC(SUBMIT) || (shard != own && (sent & only_shard(shard))))
            again |= only_shard(shard);
    }
    return again;
}

static bool all_succeeded(const shard_call *fanout, shard_set shards, error *error) {
    FOR_EACH_SHARD (shard, shards)
        if (fanout[shard].failed) {
            *error = fanout[shard].error;
            return false;
        }
    return true;
}

bool fanout_run(node *node, shard_call *fanout, shard_set shards, deadline deadline, error *error) {
    int64_t start = steady_us();
    shard_set again = run_once(node, fanout, shards, deadline);
    for (int attempt = 1; again != 0 && deadline_check(deadline, error); attempt++) {
        bool submits = fanout[__builtin_ctzll(again)].request_head.method == RPC(SUBMIT);
        if (submits ? steady_us() - start > SUBMIT_FOR : attempt == READ_ATTEMPTS) break;
        if (attempt > 1) pause_briefly();
        again = run_once(node, fanout, again, deadline);
    }
    return all_succeeded(fanout, shards, error);
}

bool fanout_schemas_agree(const shard_call *fanout, shard_set shards) {
    uint64_t first = fanout[__builtin_ctzll(shards)].head.schema_hash;
    FOR_EACH_SHARD (shard, shards)
        if (fanout[shard].head.schema_hash != first) return false;
    return true;
}

/* ---- For event loops ---- */

bool fanout_run_own_quickly(node *node, shard_call *fanout, int64_t deadline) {
    shard_call *own = &fanout[node->options.shard];
    return prepare_call(node, own, deadline) &&
           shard_service_handle_quickly(&node->service, own->request, &own->response) &&
           read_response(own, node->options.shard);
}

bool fanout_try_send(node *node, shard_call *fanout, shard_set shards, outbound_listener listener) {
    FOR_EACH_SHARD (shard, shards) {
        fanout[shard].node = rpc_chosen_node(&node->rpc, shard, fanout[shard].request_head.stale);
        if (fanout[shard].node == 0 || !prepare_call(node, &fanout[shard], listener.deadline)) return false;
    }
    FOR_EACH_SHARD (shard, shards) {
        shard_call *each = &fanout[shard];
        if (!rpc_try_send(&node->rpc, each->node, &each->request, &each->outbound, &each->response, listener))
            return false;
    }
    return true;
}

bool fanout_collect(node *node, shard_call *fanout, shard_set shards, error *error) {
    FOR_EACH_SHARD (shard, shards)
        fanout[shard].failed = !await_call(node, &fanout[shard], shard, (deadline){INT64_MAX, &never});
    return all_succeeded(fanout, shards, error);
}
