#include "grpc/grpc_call.h"

#include "base/metrics.h"
#include "frames/frame_protocol.h"
#include "frames/frame_reader.h"
#include "frames/frame_sink.h"
#include "varint.h"

enum { SMALL_REQUEST_BYTES = 4096, KEPT_REQUEST_BYTES = 32 << 10 };

static const error no_memory = {CODE(NO_MEMORY), NO_MEMORY_MESSAGE};
static const error late = {CODE(TIMEOUT), "the call's deadline passed"};

static const service *service_of(const grpc_call *self) {
    return self->channel->connection->session.service;
}

static bool is_session(const grpc_call *self) {
    return self->state.headers.method == METHOD_SESSION;
}

static bool is_of_health(const grpc_call *self) {
    return self->state.headers.method == METHOD_HEALTH_CHECK || self->state.headers.method == METHOD_HEALTH_WATCH;
}

/* ---- The status ---- */

static void set_failure(grpc_call *self, const error *error) {
    reply_sink sink = frame_sink(&self->failure);
    self->failure.size = 0;
    reply_error((reply_target){.sink = &sink}, error);
}

/* The client may send as much again. */
static void open_window(grpc_call *self) {
    call_state *state = &self->state;
    if (state->window_used == 0) return;
    int errnum = nghttp2_session_consume(self->channel->http2, state->stream, state->window_used);
    state->window_used = 0;
    grpc_channel_queued(self->channel, errnum == 0);
}

static void release_requests(grpc_call *self) {
    self->channel->request_bytes -= self->requests.capacity;
    bytes_release(&self->requests);
}

static void drop_requests(grpc_call *self) {
    self->requests.size = 0;
    if (self->requests.capacity > KEPT_REQUEST_BYTES || self->requests.failed) release_requests(self);
    open_window(self);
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
        failure.message = binary_of_string(late.message); /* The session does not know which limit it was. */
    bool submitted = submit_status(self->channel->http2, state->stream, state->responding, &failure);
    arena_release(&memory);
    return submitted;
}

static void finish(grpc_call *self) {
    call_state *state = &self->state;
    bool has_failed = self->failure.size > 0 || self->failure.failed;
    state->finished = true;
    state->input_ended = true;
    grpc_channel_queued(self->channel,
                        has_failed ? submit_failure(self)
                                   : submit_status(self->channel->http2, state->stream, state->responding, NULL));
    bytes_release(&self->failure);
}

/* Cancels whatever it is doing. */
static void close_relayed(grpc_call *self) {
    connection *relayed = self->relayed;
    self->relayed = NULL;
    self->state.is_relayed = false;
    if (relayed != NULL) connection_close(relayed);
}

void grpc_call_abort(grpc_call *self, const error *error) {
    if (self->state.finished) return;
    struct error doubt;
    if (self->state.is_relayed && self->relayed->wrote && error->code != CODE(TIMEOUT)) {
        set_error(&doubt, CODE(OUTCOME_UNKNOWN), "%s; the call's writes may have been applied", error->message);
        error = &doubt;
    }
    count_error(0, error->code);
    set_failure(self, error);
    finish(self);
    close_relayed(self);
    drop_requests(self);
}

/* ---- Replies ---- */

static bool has_unsent_replies(const call_state *state) {
    return state->sent.at < state->reply_bytes || is_within_message(&state->sent);
}

static void after_replies(grpc_call *self) {
    call_state *state = &self->state;
    state->reply_bytes = 0;
    state->sent.at = 0;
    self->own_replies.size = 0;
    if (state->concluded) {
        finish(self);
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
    if (state->finished || !has_unsent_replies(state)) return NGHTTP2_ERR_DEFERRED;
    size_t size = messages_from_frames(&state->sent, state->replies->data, state->reply_bytes, out, room);
    if (!has_unsent_replies(state))
        after_replies(self);
    else if (state->is_relayed)
        self->relayed->last_progress = steady_us();
    if (state->finished) *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
    return (ssize_t)size;
}

static void respond(grpc_call *self) {
    call_state *state = &self->state;
    nghttp2_session *http2 = self->channel->http2;
    nghttp2_data_provider provider = {.source.ptr = self, .read_callback = read_replies};
    bool taken = state->responding ? nghttp2_session_resume_data(http2, state->stream) != NGHTTP2_ERR_NOMEM
                                   : submit_response(http2, state->stream, &provider);
    state->responding = true;
    grpc_channel_queued(self->channel, taken);
}

static void send_replies(grpc_call *self, const bytes *replies, size_t size) {
    self->state.replies = replies;
    self->state.reply_bytes = size;
    if (size > 0)
        respond(self);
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

static void on_replied(relay *relay) {
    grpc_call *self = (grpc_call *)relay;
    const bytes *replies = &self->relayed->wire;
    if (!self->state.is_relayed) return; /* With replies left in it, it will not be used again. */
    if (is_session(self) && self->relayed->session.closing && self->failure.size == 0) keep_last_error(self, replies);
    send_replies(self, replies, is_session(self) ? replies->size : find_conclusion(self, replies));
}

static void on_closed(relay *relay, const error *cause) {
    static const error unanswered = {CODE(OUTCOME_UNKNOWN), "the call ended without an answer"};
    grpc_call *self = (grpc_call *)relay;
    if (self->state.is_relayed && !self->state.finished && !self->channel->connection->closing) {
        if (cause != NULL || !is_session(self))
            grpc_call_abort(self, cause != NULL ? cause : &unanswered);
        else
            finish(self);
        drop_requests(self);
    }
    self->relayed = NULL;
    self->state.is_relayed = false;
}

/* ---- The health service ---- */

static void report_health(grpc_call *self, health health) {
    if (health == self->state.health || has_unsent_replies(&self->state)) return;
    self->state.health = health;
    health_write(health, &self->own_replies);
    if (self->own_replies.failed) return grpc_call_abort(self, &no_memory);
    send_replies(self, &self->own_replies, self->own_replies.size);
}

static health current_health(const grpc_call *self) {
    error unused;
    bool is_ready = !self->channel->stopping && database_is_ready(service_of(self)->database, &unused);
    return is_ready ? HEALTH_SERVING : HEALTH_NOT_SERVING;
}

static void answer_health(grpc_call *self) {
    static const error unknown = {CODE(NOT_FOUND), "the only service here is znear.Znear"};
    bool is_known = health_knows_service(&self->requests);
    drop_requests(self);
    self->state.concluded = self->state.headers.method == METHOD_HEALTH_CHECK;
    if (!is_known && self->state.concluded) return grpc_call_abort(self, &unknown);
    report_health(self, is_known ? current_health(self) : HEALTH_SERVICE_UNKNOWN);
}

static void watch_health(grpc_call *self) {
    static const error stopping = {CODE(UNAVAILABLE), "the server is stopping"};
    call_state *state = &self->state;
    if (state->health != HEALTH_SERVICE_UNKNOWN) report_health(self, current_health(self));
    if (!self->channel->stopping || state->finished) return;
    set_failure(self, &stopping);
    state->concluded = true;
    if (!has_unsent_replies(state)) finish(self);
}

/* ---- Requests ---- */

/* A lone request is not passed on whole until the input has ended, since more of it would be an error. */
void grpc_call_pass_on(grpc_call *self) {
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
    drop_requests(self);
    if (is_session(self) && state->input_ended) {
        relayed->input_ended = true;
        worker_schedule(relayed->worker, relayed);
    }
}

static void on_resumed(relay *relay) {
    grpc_call_pass_on((grpc_call *)relay);
}

/* A Session still answers the requests that came before the fault. */
static void refuse_input(grpc_call *self, const error *error) {
    if (!is_session(self) || self->requests.failed) return grpc_call_abort(self, error);
    count_error(0, error->code);
    set_failure(self, error);
    self->state.input_ended = true;
    grpc_call_pass_on(self);
}

static bool refuse_count(error *error) {
    return FAIL(error, UNSUPPORTED, "this method takes exactly one request");
}

void grpc_call_receive(grpc_call *self, const uint8_t *data, size_t size) {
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

void grpc_call_end_input(grpc_call *self) {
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
        answer_health(self);
    } else {
        grpc_call_pass_on(self);
    }
}

/* ---- Starting ---- */

/* Nothing is left in it of an earlier call, and it has not begun to close. */
static bool is_unused(const connection *relayed) {
    const session *session = &relayed->session;
    return relayed->reading && !relayed->writing && !relayed->input_ended && relayed->input->size == 0 &&
           !session->closing && session->output.size == 0 && session->watcher == NULL;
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
    self->relayed->wrote = false;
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
        respond(self);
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
                              .replied = on_replied,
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

void grpc_call_close(grpc_call *self) {
    call_state *state = &self->state;
    bool is_answered =
        state->concluded && state->finished && self->requests.size == 0 && !is_within_message(&state->received);
    if (state->is_relayed && is_answered)
        connection_relayed(self->relayed);
    else if (state->is_relayed)
        close_relayed(self);
    state->is_relayed = false;
    drop_requests(self);
    bytes_release(&self->own_replies);
    bytes_release(&self->failure);
    TAILQ_REMOVE(&self->channel->calls, self, in_channel);
    TAILQ_INSERT_HEAD(&self->channel->spare_calls, self, in_channel);
}

void grpc_call_free(grpc_call *self) {
    close_relayed(self);
    release_requests(self);
    TAILQ_REMOVE(&self->channel->spare_calls, self, in_channel);
    self->channel->call_count--;
    znear_free(self);
}

void grpc_call_tick(grpc_call *self, int64_t now) {
    static const error half_sent = {CODE(TIMEOUT), "the request was left half sent"};
    const call_state *state = &self->state;
    if (self->requests.size == 0) release_requests(self);
    if (state->finished) return;
    if (state->deadline != 0 && now > state->deadline)
        grpc_call_abort(self, &late);
    else if (!is_session(self) && !state->input_ended && now - state->last_input > service_of(self)->limits.idle_us)
        grpc_call_abort(self, &half_sent);
    else if (state->headers.method == METHOD_HEALTH_WATCH && state->input_ended)
        watch_health(self);
}
