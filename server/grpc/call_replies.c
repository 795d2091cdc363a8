#include "grpc/call_replies.h"

#include "frames/frame_sink.h"
#include "varint.h"

/* ---- The status ---- */

void call_set_failure(grpc_call *self, const error *error) {
    reply_sink sink = frame_sink(&self->failure);
    self->failure.size = 0;
    reply_error((reply_target){.sink = &sink}, error);
}

static bool submit_failure(grpc_call *self) {
    const call_state *state = &self->state;
    arena memory = {0};
    frame found;
    const Znear__Reply *reply = NULL;
    if (!self->failure.failed && frame_find(self->failure.data, self->failure.size, SIZE_MAX, &found) == FRAME_WHOLE)
        reply = frame_unpack(&found, &znear__reply__descriptor, &memory);
    Znear__Error failure = ZNEAR__ERROR__INIT;
    failure.code = CODE(OUTCOME_UNKNOWN);
    failure.message = binary_of_string("the call failed, and the server had no memory to say why");
    if (reply != NULL) failure = *reply->error;
    if (failure.code == CODE(TIMEOUT) && state->deadline != 0 && steady_us() > state->deadline)
        failure.message = binary_of_string(DEADLINE_MESSAGE); /* The session does not know which limit it was. */
    bool submitted = submit_status(self->channel->http2, state->stream, state->responding, &failure);
    arena_release(&memory);
    return submitted;
}

void call_finish(grpc_call *self) {
    call_state *state = &self->state;
    bool has_failed = self->failure.size > 0 || self->failure.failed;
    state->finished = true;
    state->input_ended = true;
    grpc_channel_queued(self->channel,
                        has_failed ? submit_failure(self)
                                   : submit_status(self->channel->http2, state->stream, state->responding, NULL));
    bytes_release(&self->failure);
}

/* ---- Replies ---- */

bool call_has_unsent_replies(const call_state *state) {
    return state->sent.at < state->reply_bytes || is_within_message(&state->sent);
}

static void after_replies(grpc_call *self) {
    call_state *state = &self->state;
    state->reply_bytes = 0;
    state->sent.at = 0;
    self->own_replies.size = 0;
    if (state->concluded) {
        call_finish(self);
    } else if (state->is_relayed) {
        connection_relayed(self->relayed);
        worker_schedule(self->relayed->worker, self->relayed);
    }
}

/* nghttp2 asks for as much as the client's windows allow. */
static ssize_t read_replies(nghttp2_session *http2, int32_t stream, uint8_t *out, size_t room, uint32_t *flags,
                            nghttp2_data_source *source, void *channel) {
    (void)http2;
    (void)stream;
    (void)channel;
    grpc_call *self = source->ptr;
    call_state *state = &self->state;
    if (state->finished || !call_has_unsent_replies(state)) return NGHTTP2_ERR_DEFERRED;
    size_t size = messages_from_frames(&state->sent, state->replies->data, state->reply_bytes, out, room);
    if (!call_has_unsent_replies(state))
        after_replies(self);
    else if (state->is_relayed)
        self->relayed->last_progress = steady_us();
    if (state->finished) *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)size;
}

void call_respond(grpc_call *self) {
    call_state *state = &self->state;
    nghttp2_session *http2 = self->channel->http2;
    nghttp2_data_provider provider = {.source.ptr = self, .read_callback = read_replies};
    bool taken = state->responding ? nghttp2_session_resume_data(http2, state->stream) != NGHTTP2_ERR_NOMEM
                                   : submit_response(http2, state->stream, &provider);
    state->responding = true;
    grpc_channel_queued(self->channel, taken);
}

void call_send_replies(grpc_call *self, const bytes *replies, size_t size) {
    self->state.replies = replies;
    self->state.reply_bytes = size;
    if (size > 0)
        call_respond(self);
    else
        after_replies(self);
}

typedef enum reply_kind { REPLY_WITH_MORE, REPLY_LAST, REPLY_ERROR } reply_kind;

/* The server writes a Reply's fields in order: the id, `more`, and the result. */
static reply_kind kind_of(const frame *reply) {
    enum { ID_TAG = 1 << 3, MORE_TAG = 2 << 3, ERROR_TAG = 3 << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED };

    size_t at = reply->body[0] == ID_TAG ? 1 + varint_size(frame_id(reply)) : 0;
    if (reply->body[at] == MORE_TAG) return REPLY_WITH_MORE;
    return reply->body[at] == ERROR_TAG ? REPLY_ERROR : REPLY_LAST;
}

/* Looks for the reply that ends the one request's answer. Returns the bytes that go out as messages. */
static size_t find_conclusion(grpc_call *self, const bytes *replies) {
    frame reply;
    for (size_t at = 0; at < replies->size; at += reply.size) {
        frame_find(replies->data + at, replies->size - at, SIZE_MAX, &reply);
        reply_kind kind = kind_of(&reply);
        if (kind == REPLY_WITH_MORE) continue;
        self->state.concluded = true;
        if (kind == REPLY_LAST) return at + reply.size;
        bytes_append(&self->failure, replies->data + at, reply.size);
        return at;
    }
    return replies->size;
}

/* The error with which a session closes is also the status of its call. */
static void keep_last_error(grpc_call *self, const bytes *replies) {
    frame reply;
    for (size_t at = 0; at < replies->size; at += reply.size) {
        frame_find(replies->data + at, replies->size - at, SIZE_MAX, &reply);
        if (kind_of(&reply) != REPLY_ERROR) continue;
        self->failure.size = 0;
        bytes_append(&self->failure, replies->data + at, reply.size);
    }
}

void call_take_replies(relay *relay) {
    grpc_call *self = (grpc_call *)relay;
    const bytes *replies = &self->relayed->wire;
    if (!self->state.is_relayed) return; /* With replies left in it, it will not be used again. */
    const session *session = &self->relayed->session;
    if (is_session(self) && session->closing && session->pending_writes == 0 && self->failure.size == 0)
        keep_last_error(self, replies);
    call_send_replies(self, replies, is_session(self) ? replies->size : find_conclusion(self, replies));
}
