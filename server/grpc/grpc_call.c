#include "grpc/grpc_call.h"

#include "base/metrics.h"
#include "frames/frame_protocol.h"
#include "frames/frame_reader.h"
#include "frames/frame_sink.h"
#include "grpc/call_replies.h"
#include "grpc/call_requests.h"
#include "grpc/health.h"

/* ---- The relayed connection ---- */

/* Cancels whatever it is doing. */
static void close_relayed(grpc_call *self) {
    connection *relayed = self->relayed;
    self->relayed = NULL;
    self->state.is_relayed = false;
    if (relayed != NULL) connection_close(relayed);
}

static void on_resumed(relay *relay) {
    call_pass_on_requests((grpc_call *)relay);
}

static void on_closed(relay *relay, const error *cause) {
    static const error unanswered = {CODE(OUTCOME_UNKNOWN), "the call ended without an answer"};
    grpc_call *self = (grpc_call *)relay;
    if (self->state.is_relayed && !self->state.finished && !self->channel->connection->closing) {
        if (cause != NULL || !is_session(self))
            grpc_call_abort(self, cause != NULL ? cause : &unanswered);
        else
            call_finish(self);
        call_drop_requests(self);
    }
    self->relayed = NULL;
    self->state.is_relayed = false;
}

/* ---- Starting ---- */

/* Nothing is left in it of an earlier call, and it has not begun to close. */
static bool is_unused(const connection *relayed) {
    const session *session = &relayed->session;
    return relayed->reading && !relayed->writing && !relayed->input_ended && relayed->input->size == 0 &&
           !session->closing && session->output.size == 0 && session->watches == NULL;
}

/* The relayed connections of cancelled calls last until their work has stopped, and so must be limited too. */
static bool open_relayed(grpc_call *self, error *error) {
    connection *parent = self->channel->connection;
    if (self->relayed != NULL && is_unused(self->relayed)) return true;
    close_relayed(self);
    if (parent->child_count >= 2 * (size_t)MAX_CALLS)
        return FAIL(error, UNAVAILABLE, "this connection's cancelled calls have not all stopped yet");
    self->relayed = connection_open_relayed(parent->worker, &self->relay);
    if (self->relayed == NULL) return FAIL_MEMORY(error);
    frame_reader *reader = (void *)self->relayed->reader;
    reader->seen_frame = true; /* Its input cannot be a web page's request. */
    return true;
}

static bool authenticate(grpc_call *self, error *error) {
    const call_state *state = &self->state;
    const tokens *tokens = service_of(self)->tokens;
    session *session = &self->relayed->session, *channel_session = &self->channel->connection->session;
    if (!tokens->required) return true;
    session->has_token = true;
    bool is_known = session->authenticated && session->tokens_seen == tokens->generation &&
                    memcmp(&session->credential, &state->credential, sizeof state->credential) == 0;
    if (!state->has_token || !(is_known || session_authenticate(session, state->credential)))
        return FAIL(error, UNAUTHENTICATED, "send a valid token in the metadata, as `authorization: Bearer TOKEN`");
    if (!channel_session->authenticated) session_authenticate(channel_session, state->credential);
    return true;
}

static bool admit(grpc_call *self, error *error) {
    static const exchange exchanges[] = {
        [METHOD_CALL] = EXCHANGE_ONE_REPLY, [METHOD_STREAM] = EXCHANGE_ONE_REQUEST, [METHOD_SESSION] = EXCHANGE_ANY};
    call_state *state = &self->state;
    const request_headers *headers = &state->headers;
    if (headers->method == METHOD_UNKNOWN)
        return FAIL(error, UNSUPPORTED,
                    "the methods here are Call, Stream and Session of znear.Znear, and Check and Watch of "
                    "grpc.health.v1.Health");
    if (headers->timeout_us < 0) return FAIL(error, INVALID, "grpc-timeout takes a number and a unit, like 250m");
    if (headers->timeout_us > 0) state->deadline = state->last_input + headers->timeout_us;
    if (is_of_health(self)) return true;
    if (!open_relayed(self, error)) return false;
    state->is_relayed = true;
    self->relayed->session.wrote = false;
    self->relayed->session.exchange = exchanges[headers->method];
    self->relayed->session.deadline = state->deadline;
    return authenticate(self, error);
}

void grpc_call_start(grpc_call *self) {
    call_state *state = &self->state;
    error error;
    if (!state->headers.is_post || !state->headers.is_grpc) {
        state->finished = true;
        state->input_ended = true;
        grpc_channel_queued(self->channel, submit_http_refusal(self->channel->http2, state->stream, &state->headers));
    } else if (!admit(self, &error)) {
        grpc_call_abort(self, &error);
    } else if (is_session(self)) {
        call_respond(self);
    }
}

grpc_call *grpc_call_open(grpc_channel *channel, int32_t stream) {
    grpc_call *self = TAILQ_FIRST(&channel->spare_calls);
    if (self != NULL) {
        TAILQ_REMOVE(&channel->spare_calls, self, in_channel);
    } else {
        self = znear_calloc(1, sizeof *self);
        if (self == NULL) return NULL;
        self->relay = (relay){.protocol = &frame_protocol,
                              .format = &frame_format,
                              .parent = channel->connection,
                              .replied = call_take_replies,
                              .resumed = on_resumed,
                              .closed = on_closed};
        self->channel = channel;
        channel->call_count++;
    }
    self->state = (call_state){.stream = stream, .last_input = channel->connection->session.last_input};
    TAILQ_INSERT_TAIL(&channel->calls, self, in_channel);
    return self;
}

/* ---- Ending ---- */

void grpc_call_abort(grpc_call *self, const error *error) {
    if (self->state.finished) return;
    struct error doubt;
    if (self->state.is_relayed && session_abandon(&self->relayed->session) && error->code != CODE(TIMEOUT)) {
        set_error(&doubt, CODE(OUTCOME_UNKNOWN), "%s; the call's writes may have been applied", error->message);
        error = &doubt;
    }
    count_error(0, error->code);
    call_set_failure(self, error);
    call_finish(self);
    close_relayed(self);
    call_drop_requests(self);
}

void grpc_call_close(grpc_call *self) {
    call_state *state = &self->state;
    bool is_answered =
        state->concluded && state->finished && self->requests.size == 0 && !is_within_message(&state->received);
    if (state->is_relayed && is_answered)
        connection_relayed(self->relayed);
    else if (state->is_relayed)
        close_relayed(self);
    state->is_relayed = false;
    call_drop_requests(self);
    bytes_release(&self->own_replies);
    bytes_release(&self->failure);
    TAILQ_REMOVE(&self->channel->calls, self, in_channel);
    TAILQ_INSERT_HEAD(&self->channel->spare_calls, self, in_channel);
}

void grpc_call_free(grpc_call *self) {
    close_relayed(self);
    call_release_requests(self);
    TAILQ_REMOVE(&self->channel->spare_calls, self, in_channel);
    self->channel->call_count--;
    znear_free(self);
}

void grpc_call_tick(grpc_call *self, int64_t now) {
    static const error late = {CODE(TIMEOUT), DEADLINE_MESSAGE};
    static const error half_sent = {CODE(TIMEOUT), "the request was left half sent"};
    const call_state *state = &self->state;
    if (self->requests.size == 0) call_release_requests(self);
    if (state->finished) return;
    if (state->deadline != 0 && now > state->deadline)
        grpc_call_abort(self, &late);
    else if (!is_session(self) && !state->input_ended && now - state->last_input > service_of(self)->limits.idle_us)
        grpc_call_abort(self, &half_sent);
    else if (state->headers.method == METHOD_HEALTH_WATCH && state->input_ended)
        health_look_again(self);
}
