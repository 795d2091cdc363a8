#include "grpc/call_requests.h"

#include "base/metrics.h"
#include "grpc/call_replies.h"
#include "grpc/health.h"

enum { SMALL_REQUEST_BYTES = 4096, KEPT_REQUEST_BYTES = 32 << 10 };

/* The client may send as much again. */
static void open_window(grpc_call *self) {
    call_state *state = &self->state;
    if (state->window_used == 0) return;
    int errnum = nghttp2_session_consume(self->channel->http2, state->stream, state->window_used);
    state->window_used = 0;
    grpc_channel_queued(self->channel, errnum == 0);
}

void call_release_requests(grpc_call *self) {
    self->channel->request_bytes -= self->requests.capacity;
    bytes_release(&self->requests);
}

void call_drop_requests(grpc_call *self) {
    self->requests.size = 0;
    if (self->requests.capacity > KEPT_REQUEST_BYTES || self->requests.failed) call_release_requests(self);
    open_window(self);
}

/* A lone request is not passed on whole until the input has ended, since more of it would be an error. */
void call_pass_on_requests(grpc_call *self) {
    const call_state *state = &self->state;
    connection *relayed = self->relayed;
    bytes *requests = &self->requests;
    if (state->finished || !state->is_relayed) return;
    size_t size = requests->size;
    if (!is_session(self) && !state->input_ended) size = size > SMALL_REQUEST_BYTES ? size - 1 : 0;
    if (size > 0 && relayed->reading) {
        connection_receive(relayed, requests->data, size);
        bytes_drop_front(requests, size);
        open_window(self);
    }
    if (requests->size > 0) return;
    call_drop_requests(self);
    if (is_session(self) && state->input_ended) {
        relayed->input_ended = true;
        worker_schedule(relayed->worker, relayed);
    }
}

/* A Session still answers the requests that came before the fault. */
static void refuse_input(grpc_call *self, const error *error) {
    if (!is_session(self) || self->requests.failed) return grpc_call_abort(self, error);
    count_error(0, error->code);
    call_set_failure(self, error);
    self->state.input_ended = true;
    call_pass_on_requests(self);
}

static bool refuse_count(error *error) {
    return FAIL(error, UNSUPPORTED, "this method takes exactly one request");
}

void call_receive(grpc_call *self, const uint8_t *data, size_t size) {
    call_state *state = &self->state;
    state->window_used += size;
    if (state->input_ended) return open_window(self);
    state->last_input = self->channel->connection->session.last_input;
    error error;
    size_t most = is_of_health(self) ? MAX_FRAME_BYTES_UNAUTHENTICATED : MAX_FRAME_BYTES;
    size_t capacity = self->requests.capacity;
    bool taken = messages_to_frames(&state->received, data, size, most, &self->requests, &error) &&
                 (is_session(self) || state->received.messages <= 1 || refuse_count(&error));
    self->channel->request_bytes += self->requests.capacity - capacity;
    if (!taken) refuse_input(self, &error);
}

void call_end_input(grpc_call *self) {
    static const error cut_short = {CODE(INVALID), "the call's input ends in the middle of a message"};
    call_state *state = &self->state;
    error error;
    if (state->input_ended) return;
    state->input_ended = true;
    if (is_within_message(&state->received)) {
        refuse_input(self, &cut_short);
    } else if (!is_session(self) && state->received.messages == 0) {
        refuse_count(&error);
        refuse_input(self, &error);
    } else if (is_of_health(self)) {
        health_answer(self);
    } else {
        call_pass_on_requests(self);
    }
}
