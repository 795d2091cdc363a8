#include "grpc/grpc_channel.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>

#include "api/bearer.h"
#include "grpc/call_requests.h"
#include "grpc/grpc_protocol.h"

enum {
    INPUT_MARK = 64 << 10,  /* no more is read above this */
    PIECE_BYTES = 16 << 10, /* of input, after which what it caused is sent */
    HANDSHAKE_US = 5000000,
    LONGEST_SILENCE_US = 60000000, /* before a client with open calls is pinged */

    /* About what nghttp2 allocates. */
    HTTP2_SESSION_BYTES = 32 << 10,
    HTTP2_STREAM_BYTES = 1 << 10,
};

static session *session_of(const grpc_channel *self) {
    return &self->connection->session;
}

/* ---- nghttp2's callbacks ---- */

static bool is_request(const nghttp2_frame *frame) {
    return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static int on_begin_headers(nghttp2_session *http2, const nghttp2_frame *frame, void *channel) {
    if (!is_request(frame)) return 0;
    grpc_call *call = grpc_call_open(channel, frame->hd.stream_id);
    if (call == NULL) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE; /* which resets just the stream */
    return nghttp2_session_set_stream_user_data(http2, frame->hd.stream_id, call);
}

static void take_token(grpc_channel *self, call_state *call, znear_text token) {
    enum { LONGEST_KEPT = 1024 };

    bytes *last = &self->token;
    if (token.size == 0 || !session_of(self)->service->tokens->required) return;
    if (token.size != last->size || CRYPTO_memcmp(token.bytes, last->data, token.size) != 0) {
        self->credential = credential_of(token);
        last->size = 0;
        if (token.size <= LONGEST_KEPT) bytes_append(last, token.bytes, token.size);
    }
    call->credential = self->credential;
    call->has_token = true;
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name_bytes, size_t name_size,
                     const uint8_t *value_bytes, size_t value_size, uint8_t flags, void *channel) {
    (void)flags;
    grpc_call *call = nghttp2_session_get_stream_user_data(http2, frame->hd.stream_id);
    znear_text name = {(const char *)name_bytes, name_size}, value = {(const char *)value_bytes, value_size};
    if (call == NULL || !is_request(frame)) return 0;
    if (header_is(name, "authorization"))
        take_token(channel, &call->state, bearer_token(value.bytes));
    else
        request_headers_take(&call->state.headers, name, value);
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t stream, const uint8_t *data, size_t size,
                   void *channel) {
    (void)flags;
    (void)channel;
    grpc_call *call = nghttp2_session_get_stream_user_data(http2, stream);
    if (call == NULL) return nghttp2_session_consume_connection(http2, size);
    call_receive(call, data, size);
    return 0;
}

static int on_frame_received(nghttp2_session *http2, const nghttp2_frame *frame, void *channel) {
    (void)channel;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA) return 0;
    grpc_call *call = nghttp2_session_get_stream_user_data(http2, frame->hd.stream_id);
    if (call == NULL) return 0;
    if (is_request(frame)) grpc_call_start(call);
    if (frame->hd.flags & NGHTTP2_FLAG_END_STREAM)
        call_end_input(call);
    else if (frame->hd.type == NGHTTP2_DATA)
        call_pass_on_requests(call);
    return 0;
}

/* A client that is still sending when its call has ended is told to stop, which also frees the stream. */
static int on_frame_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *channel) {
    (void)channel;
    bool is_status = frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM);
    if (!is_status || nghttp2_session_get_stream_remote_close(http2, frame->hd.stream_id) != 0) return 0;
    return nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, frame->hd.stream_id, NGHTTP2_NO_ERROR);
}

static int on_stream_closed(nghttp2_session *http2, int32_t stream, uint32_t code, void *channel) {
    (void)code;
    grpc_channel *self = channel;
    grpc_call *call = nghttp2_session_get_stream_user_data(http2, stream);
    if (call != NULL) grpc_call_close(call);
    self->last_call = session_of(self)->last_input;
    return 0;
}

static void *metered_malloc(size_t size, void *unused) {
    (void)unused;
    return znear_malloc(size);
}

static void metered_free(void *memory, void *unused) {
    (void)unused;
    znear_free(memory);
}

static void *metered_calloc(size_t count, size_t size, void *unused) {
    (void)unused;
    return znear_calloc(count, size);
}

static void *metered_realloc(void *memory, size_t size, void *unused) {
    (void)unused;
    return znear_realloc(memory, size);
}

/* ---- Opening ---- */

static bool make_http2(grpc_channel *self) {
    nghttp2_mem allocator = {NULL, metered_malloc, metered_free, metered_calloc, metered_realloc};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    bool made = nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0;
    if (made) {
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame_received);
        nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
        nghttp2_option_set_no_auto_window_update(options, true);
        nghttp2_option_set_no_closed_streams(options, true);
        /* Cancelling is how a client ends a stream, so it may be frequent. The work that it leaves has its own limit.
         */
        nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
        made = nghttp2_session_server_new3(&self->http2, callbacks, self, options, &allocator) == 0;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return made;
}

static bytes *open_channel(void *reader, session *session) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, MAX_CALLS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, CALL_WINDOW},
        {NGHTTP2_SETTINGS_NO_RFC7540_PRIORITIES, true},
    };
    grpc_channel *self = reader;
    self->connection = connection_of(session);
    self->last_call = session->started;
    TAILQ_INIT(&self->calls);
    TAILQ_INIT(&self->spare_calls);
    session->sink.state = self;
    bool opened = make_http2(self) &&
                  nghttp2_submit_settings(self->http2, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
                  nghttp2_session_set_local_window_size(self->http2, NGHTTP2_FLAG_NONE, 0, CHANNEL_WINDOW) == 0;
    return opened ? &self->input : NULL;
}

static void free_spare_calls(grpc_channel *self) {
    while (!TAILQ_EMPTY(&self->spare_calls)) grpc_call_free(TAILQ_FIRST(&self->spare_calls));
}

static void destroy(void *reader) {
    grpc_channel *self = reader;
    self->running = true; /* It must not be scheduled again. */
    while (!TAILQ_EMPTY(&self->calls)) grpc_call_close(TAILQ_FIRST(&self->calls));
    free_spare_calls(self);
    nghttp2_session_del(self->http2);
    bytes_release(&self->token);
    bytes_release(&self->input);
}

/* ---- Last words ---- */

/* With the reason as its debug data, which clients add to their error. */
static void write_goaway(bytes *out, int32_t last_stream, const error *error) {
    size_t size = strlen(error->message);
    uint32_t fields[] = {htonl((uint32_t)last_stream),
                         htonl(error->code == CODE(INVALID) ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_NO_ERROR)};
    size_t length = sizeof fields + size;
    const uint8_t head[9] = {0, (uint8_t)(length >> 8), (uint8_t)length, NGHTTP2_GOAWAY};
    bytes_append(out, head, sizeof head);
    bytes_append(out, fields, sizeof fields);
    bytes_append(out, error->message, size);
}

/* No settings come first. With them a client would count the connection as made, and make the next without a pause. */
static void write_refusal(bytes *out, const error *error) {
    write_goaway(out, 0, error);
}

/* The connection's own session sends nothing but its last error. */
static bool write_last_error(reply_target to, const Znear__Reply *reply, error *unused) {
    (void)unused;
    grpc_channel *self = to.sink->state;
    error error;
    set_error(&error, reply->error->code, "%.*s", (int)reply->error->message.len, reply->error->message.data);
    write_goaway(to.sink->out, nghttp2_session_get_last_proc_stream_id(self->http2), &error);
    return true;
}

static const reply_format last_error_format = {.write_message = write_last_error};

/* ---- Running ---- */

static void send_frames(grpc_channel *self) {
    session *session = session_of(self);
    while (!self->failed && session_has_room(session)) {
        const uint8_t *data;
        ssize_t size = nghttp2_session_mem_send(self->http2, &data);
        self->failed = size < 0;
        if (size <= 0) return;
        bytes_append(&session->output, data, (size_t)size);
    }
}

static void give_up(grpc_channel *self, int errnum) {
    error error;
    set_error(&error, CODE(INVALID), "this port speaks gRPC over HTTP/2: %s", nghttp2_strerror(errnum));
    session_close(session_of(self), &error);
}

/* Input is taken only while there is room for what it causes, which bounds nghttp2's queues. */
static session_need run(void *reader, workspace *workspace) {
    static const error no_memory = {CODE(NO_MEMORY), NO_MEMORY_MESSAGE};
    (void)workspace;
    grpc_channel *self = reader;
    session *session = session_of(self);
    size_t at = 0, end = MIN(self->input.size, (size_t)INPUT_MARK);
    self->running = true;
    send_frames(self);
    while (at < end && !self->failed && session_has_room(session)) {
        size_t size = MIN(end - at, (size_t)PIECE_BYTES);
        ssize_t result = nghttp2_session_mem_recv(self->http2, self->input.data + at, size);
        if (result < 0) give_up(self, (int)result);
        at += size;
        send_frames(self);
    }
    self->running = false;
    bytes_drop_front(&self->input, at);
    if (self->failed) session_close(session, &no_memory);
    if (!nghttp2_session_want_read(self->http2) && !nghttp2_session_want_write(self->http2)) session->closing = true;
    return self->input.size > 0 && session_has_room(session) ? NEEDS_TURN : NEEDS_NOTHING;
}

/* The calls under way end as connections do: writes are answered, and all else is told to try elsewhere. */
static void stop(void *reader) {
    grpc_channel *self = reader;
    if (self->stopping) return;
    self->stopping = true;
    int32_t last_stream = nghttp2_session_get_last_proc_stream_id(self->http2);
    self->failed |= nghttp2_submit_goaway(self->http2, NGHTTP2_FLAG_NONE, last_stream, NGHTTP2_NO_ERROR, NULL, 0) != 0;
    for (grpc_call *call = TAILQ_FIRST(&self->calls); call != NULL; call = TAILQ_NEXT(call, in_channel))
        grpc_call_tick(call, steady_us());
}

/* ---- Limits ---- */

static bool wants_input(const void *reader) {
    const grpc_channel *self = reader;
    return !session_of(self)->closing && self->input.size < INPUT_MARK;
}

/* An HTTP/2 client that has stopped sending is gone, and so nothing is owed to it. */
static bool is_idle(const void *reader) {
    (void)reader;
    return true;
}

static void keep_alive(grpc_channel *self, int64_t now) {
    static const error silent = {CODE(TIMEOUT), "a ping went unanswered for longer than --idle-timeout"};
    session *session = session_of(self);
    int64_t idle_us = session->service->limits.idle_us;
    if (session->last_input > self->pinged || TAILQ_EMPTY(&self->calls)) self->pinged = 0;
    if (self->pinged != 0 && now - self->pinged > idle_us) {
        session_close(session, &silent);
    } else if (self->pinged == 0 && !TAILQ_EMPTY(&self->calls) &&
               now - session->last_input > MIN(idle_us, (int64_t)LONGEST_SILENCE_US)) {
        self->pinged = now;
        grpc_channel_queued(self, nghttp2_submit_ping(self->http2, NGHTTP2_FLAG_NONE, NULL) == 0);
    }
}

static void tick(void *reader, int64_t now) {
    static const error no_token = {CODE(UNAUTHENTICATED), "no call with a valid token came in time"};
    grpc_channel *self = reader;
    session *session = session_of(self);
    if (session->closing) return;
    for (grpc_call *call = TAILQ_FIRST(&self->calls); call != NULL; call = TAILQ_NEXT(call, in_channel)) {
        grpc_call_tick(call, now);
        if (call->state.health != 0) self->last_call = now; /* Health may be watched without a token. */
    }
    free_spare_calls(self);
    keep_alive(self, now);
    if (session->rights == RIGHTS_NONE && now - self->last_call > HANDSHAKE_US) session_close(session, &no_token);
    if (self->input.size == 0 && !self->input.failed) bytes_release(&self->input);
    if (session->output.size == 0 && !session->output.failed) bytes_release(&session->output);
}

/* The relayed connections count their own buffers. */
static size_t footprint(const void *reader) {
    const grpc_channel *self = reader;
    size_t call_bytes = sizeof(grpc_call) + sizeof(connection) + HTTP2_STREAM_BYTES;
    return HTTP2_SESSION_BYTES + self->input.capacity + self->request_bytes + self->call_count * call_bytes +
           session_footprint(session_of(self));
}

/* Ends the call that has the most requests waiting, if that is worth it. */
static bool refuse_large(void *reader, const error *error) {
    grpc_channel *self = reader;
    grpc_call *largest = NULL;
    size_t most = CALL_WINDOW / 4;
    for (grpc_call *call = TAILQ_FIRST(&self->calls); call != NULL; call = TAILQ_NEXT(call, in_channel)) {
        if (call->state.finished || call->requests.capacity <= most) continue;
        most = call->requests.capacity;
        largest = call;
    }
    if (largest != NULL) grpc_call_abort(largest, error);
    return largest != NULL;
}

const protocol grpc_protocol = {
    .name = "gRPC",
    .alpn = "h2",
    .format = &last_error_format,
    .reader_size = sizeof(grpc_channel),
    .open = open_channel,
    .destroy = destroy,
    .run = run,
    .wants_input = wants_input,
    .is_idle = is_idle,
    .tick = tick,
    .footprint = footprint,
    .write_refusal = write_refusal,
    .refuse_large = refuse_large,
    .stop = stop,
};
