#include "client.h"

#include <assert.h>
#include <poll.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/random.h>

enum { DEFAULT_TIMEOUT_MS = 60000, FIRST_PAUSE_MS = 10, LONGEST_PAUSE_MS = 1000, FLUSH_BYTES = 64 << 10 };

enum { HANDSHAKE_MS = 3000 }; /* for each of several servers */

static const uint64_t NO_REQUEST = 1;

const znear_client_reply *znear_client_later;

static const uint8_t *queue_front(const queue *queue) {
    return queue->bytes.data + queue->taken;
}

static size_t queue_size(const queue *queue) {
    return queue->bytes.size - queue->taken;
}

static void queue_take(queue *queue, size_t size) {
    assert(size <= queue_size(queue));
    queue->taken += size;
    if (queue->taken >= queue->bytes.size / 2) {
        bytes_drop_front(&queue->bytes, queue->taken);
        queue->taken = 0;
    }
}

/* Slightly later than the server's own deadline, so that the caller gets the server's more specific error. */
int64_t client_deadline(const znear_client *client) {
    return now_ms() + client->timeout_ms + MIN(client->timeout_ms / 4 + 20, 1000);
}

void client_disconnect(znear_client *client, bool unanswered_not_applied) {
    snprintf(client->disconnect_reason, sizeof client->disconnect_reason, "%s", znear_client_error());
    client->unanswered_not_applied = unanswered_not_applied;
    client->first_live_id = (client->last_id / CLASS_COUNT + 1) * CLASS_COUNT;
    client_socket_close(&client->socket);
    liveness_reset(&client->liveness);
}

status client_check_liveness(znear_client *client) {
    if (client->server_count == 1 || liveness_check(&client->liveness, client->socket.fd) == ZNEAR_CLIENT_OK)
        return ZNEAR_CLIENT_AGAIN;
    client->first_server = client->server + 1;
    return ZNEAR_CLIENT_UNAVAILABLE;
}

/* ---- Receiving ---- */

/* As client_socket_exchange(). If a reply is due, a frozen server is an error. */
static status exchange(znear_client *client, bool reply_is_due, int64_t deadline) {
    bool checks = reply_is_due && client->server_count > 1;
    for (;;) {
        int64_t until = checks ? MIN(deadline, now_ms() + LIVENESS_CHECK_MS) : deadline;
        status result = client_socket_exchange(&client->socket, until);
        if (result == ZNEAR_CLIENT_OK) {
            client->last_received_ms = now_ms();
            liveness_reset(&client->liveness);
        }
        if (result == ZNEAR_CLIENT_AGAIN && checks) result = client_check_liveness(client);
        if (result != ZNEAR_CLIENT_AGAIN || until == deadline) return result;
    }
}

static bool is_for_later(uint64_t id) {
    return id % CLASS_COUNT == CLASS_LATER_READ || id % CLASS_COUNT == CLASS_LATER_WRITE;
}

static queue *buffer_for(znear_client *client, uint64_t id) {
    if (is_for_later(id)) return &client->buffered;
    for (znear_client_stream *stream = client->streams; stream != NULL; stream = stream->next)
        if (stream->id == id) return &stream->buffered;
    return NULL; /* The frame is for a stream that has been closed. */
}

/* Takes a reply with id 0: the error with which the server closes the connection. */
static status take_close_error(znear_client *client, const frame *frame) {
    decoded_reply held = {0};
    bool malformed;
    status result = reply_decode(frame, &held, &malformed);
    arena_release(&held.arena);
    if (result == ZNEAR_CLIENT_OK) result = FAIL(UNSUPPORTED, "the server's reply answers no request; is it a zneard?");
    client_disconnect(client, result == ZNEAR_CLIENT_UNAVAILABLE);
    return result;
}

/* Reads until the next frame is for `id`, and leaves it in the input. Any error but AGAIN ends the connection. */
static status find_frame(znear_client *client, uint64_t id, int64_t deadline, frame *found) {
    client_socket *socket = &client->socket;
    for (;;) {
        size_t unread = socket->input.size - socket->taken;
        frame_state state =
            unread > 0 ? frame_find(socket->input.data + socket->taken, unread, MAX_FRAME_BYTES, found) : FRAME_PARTIAL;
        status result = ZNEAR_CLIENT_OK;
        if (state == FRAME_WHOLE) {
            uint64_t owner = frame_id(found);
            if (owner == id || (id == ANY_REQUEST && owner != 0)) return ZNEAR_CLIENT_OK;
            if (owner == 0) return take_close_error(client, found);
            queue *buffer = buffer_for(client, owner);
            if (buffer != NULL) bytes_append(&buffer->bytes, socket->input.data + socket->taken, found->size);
            if (buffer != NULL && buffer->bytes.failed) result = FAIL_MEMORY();
            socket->taken += found->size;
        } else {
            result = state == FRAME_PARTIAL ? exchange(client, id != NO_REQUEST && id != ANY_REQUEST, deadline)
                                            : FAIL(UNSUPPORTED, "the server's reply is no frame; is it a zneard?");
        }
        if (result == ZNEAR_CLIENT_AGAIN && deadline == NO_WAIT) return result;
        if (result == ZNEAR_CLIENT_AGAIN)
            result = FAIL(TIMEOUT, "the server did not answer within %u ms", client->timeout_ms);
        if (result != ZNEAR_CLIENT_OK) {
            client_disconnect(client, false);
            return result;
        }
    }
}

/* Buffers whatever replies have arrived, and notices if the connection has ended. */
static void drain(znear_client *client) {
    if (client->socket.fd >= 0) find_frame(client, NO_REQUEST, NO_WAIT, &(frame){0});
}

status client_await(znear_client *client, uint64_t id, queue *buffered, int64_t deadline, decoded_reply *held) {
    frame frame;
    bool malformed, was_buffered = buffered != NULL && queue_size(buffered) > 0;
    if (was_buffered) {
        frame_find(queue_front(buffered), queue_size(buffered), MAX_FRAME_BYTES, &frame);
        was_buffered = frame_id(&frame) == id; /* Otherwise it came on a later connection, and this one's never will. */
    }
    if (!was_buffered && id < client->first_live_id)
        return FAIL(UNAVAILABLE, "the connection was lost: %s", client->disconnect_reason);
    if (!was_buffered) TRY(find_frame(client, id, deadline, &frame));
    status result = reply_decode(&frame, held, &malformed);
    if (was_buffered)
        queue_take(buffered, frame.size);
    else
        client->socket.taken += frame.size;
    if (malformed) client_disconnect(client, false);
    held->answered = !malformed;
    /* Leave a node that is not ready, so that the next request looks for another; but not while replies are due, or
     * while a staged index depends on the connection. */
    if (!malformed && held->not_ready && !was_buffered && !client->staged &&
        queue_size(&client->later) <= is_for_later(id) * sizeof id)
        client_disconnect(client, false);
    return result;
}

/* What to tell the caller of a write that got no answer. */
static status unanswered_write(const znear_client *client, uint64_t id) {
    if (client->unanswered_not_applied && id >= client->last_connection_id) return ZNEAR_CLIENT_UNAVAILABLE;
    return FAIL(OUTCOME_UNKNOWN, "the write may or may not have happened: %s", znear_client_error());
}

static status receive(znear_client *client, int64_t deadline, const znear_client_reply **reply) {
    if (queue_size(&client->later) == 0) return ZNEAR_CLIENT_END;
    uint64_t id;
    memcpy(&id, queue_front(&client->later), sizeof id);
    client->held.answered = false;
    status result = client_await(client, id, &client->buffered, deadline, &client->held);
    if (result == ZNEAR_CLIENT_AGAIN) return result;
    queue_take(&client->later, sizeof id);
    if (!client->held.answered) client->held.reply = (znear_client_reply){.request = id};
    if (!client->held.answered && id % CLASS_COUNT == CLASS_LATER_WRITE) result = unanswered_write(client, id);
    if (reply != NULL) *reply = &client->held.reply;
    return result;
}

status znear_client_receive(znear_client *client, const znear_client_reply **reply) {
    return receive(client, client_deadline(client), reply);
}

status znear_client_poll(znear_client *client, const znear_client_reply **reply) {
    bool awaits_nothing = queue_size(&client->later) == 0;
    /* What arrives must still be read, or the caller's loop would spin on it. */
    if (awaits_nothing) drain(client);
    return awaits_nothing ? ZNEAR_CLIENT_AGAIN : receive(client, NO_WAIT, reply);
}

/* ---- Sending ---- */

arena *client_begin(znear_client *client) {
    arena_reset(&client->request, SIZE_MAX);
    return &client->request;
}

static status queue_frame(znear_client *client, uint64_t id, Znear__Request *request) {
    request->id = id;
    if (!frame_append(&client->socket.output, &request->base))
        return FAIL(LIMIT, "the request is over %d bytes; send less at a time", MAX_FRAME_BYTES);
    if (!client->socket.output.failed) return ZNEAR_CLIENT_OK;
    status result = FAIL_MEMORY();
    client_disconnect(client, false);
    return result;
}

status client_send_control(znear_client *client, uint64_t id, Znear__Request *request) {
    assert(id % CLASS_COUNT == CLASS_STREAM);
    return queue_frame(client, id, request);
}

static status number_and_queue(znear_client *client, Znear__Request *request, request_class class) {
    client->last_id = (client->last_id / CLASS_COUNT + 1) * CLASS_COUNT + class;
    request->stale = client->stale;
    return queue_frame(client, client->last_id, request);
}

static status handshake(znear_client *client, int64_t deadline) {
    Znear__Hello hello = ZNEAR__HELLO__INIT;
    hello.protocol = PROTOCOL_VERSION;
    hello.token = binary_of_string(client->token);
    TRY(number_and_queue(client, &REQUEST(HELLO, hello, &hello), CLASS_BLOCKING));
    client->last_connection_id = client->last_id;
    decoded_reply welcome = {0};
    status result = client_await(client, client->last_id, NULL, deadline, &welcome);
    arena_release(&welcome.arena);
    if (result != ZNEAR_CLIENT_OK && client->socket.fd >= 0) client_disconnect(client, false);
    return result;
}

/* The address with this number in the list. */
static const char *server_at(const znear_client *client, size_t number) {
    const char *at = client->servers;
    for (size_t i = 0; i < number; i++) at += strcspn(at, ",") + 1;
    return at;
}

status client_connect_once(znear_client *client, int64_t deadline) {
    status result = ZNEAR_CLIENT_UNAVAILABLE;
    size_t first = client->first_server, count = client->server_count;
    for (size_t i = 0; i < count && (result == ZNEAR_CLIENT_UNAVAILABLE || result == ZNEAR_CLIENT_TIMEOUT); i++) {
        client->server = (first + i) % count;
        const char *at = server_at(client, client->server);
        size_t size = strcspn(at, ",");
        address address;
        if (!address_parse_any(at, size, &address)) return FAIL(INVALID, "'%.*s' is not " ADDRESS_FORMS, (int)size, at);
        int64_t share = i + 1 == count ? deadline : (now_ms() + deadline) / 2;
        if (count > 1) share = MIN(share, now_ms() + HANDSHAKE_MS);
        result = client_socket_open(&client->socket, &address, &client->security, share);
        if (result == ZNEAR_CLIENT_OK) result = handshake(client, share);
        if (result == ZNEAR_CLIENT_TIMEOUT && share < deadline) result = FAIL(UNAVAILABLE, "the server did not answer");
        if (result != ZNEAR_CLIENT_OK)
            set_client_error("cannot connect to %.*s: %s", (int)size, at, znear_client_error());
    }
    return result;
}

/* A server that went away while we were idle is found out before a write is risked on it. */
static status ensure_connected(znear_client *client, int64_t deadline) {
    enum { RECENT_MS = 2 };

    if (queue_size(&client->later) == 0 && !client_socket_has_unsent(&client->socket) &&
        now_ms() - client->last_received_ms > RECENT_MS)
        drain(client);
    return client->socket.fd >= 0 ? ZNEAR_CLIENT_OK : client_connect_once(client, deadline);
}

static void address_request(const znear_client *client, const char *index, Znear__Request *request) {
    request->index = binary_of_string(index);
    request->staged = client->staged;
    request->timeout_ms = client->timeout_ms != DEFAULT_TIMEOUT_MS ? client->timeout_ms : 0;
}

status client_queue(znear_client *client, const char *index, Znear__Request *request, request_class class) {
    if (client->request.failed) return FAIL_MEMORY();
    if (client->socket.fd < 0 || queue_size(&client->later) == 0)
        TRY(ensure_connected(client, client_deadline(client)));
    bool later = class != CLASS_STREAM;
    if (later && bytes_room(&client->later.bytes, sizeof(uint64_t)) == NULL) {
        client->later.bytes.failed = false; /* The failed growth left the queue intact. */
        return FAIL_MEMORY();
    }
    address_request(client, index, request);
    TRY(number_and_queue(client, request, class));
    if (later) bytes_append(&client->later.bytes, &client->last_id, sizeof client->last_id);
    if (client->socket.output.size > FLUSH_BYTES)
        client_socket_flush(&client->socket); /* A failure shows when the reply is awaited. */
    return ZNEAR_CLIENT_OK;
}

int client_pause_ms(int failures) {
    uint16_t random = 0;
    if (getentropy(&random, sizeof random) != 0) random = 0;
    int pause = MIN(FIRST_PAUSE_MS << MIN(failures, 16), LONGEST_PAUSE_MS);
    return pause / 2 + random % (pause / 2 + 1);
}

/* Sleeps before another try. False if time has run out. */
static bool back_off(int failures, int64_t deadline) {
    int sleep = client_pause_ms(failures);
    if (now_ms() + sleep >= deadline) return false;
    poll(NULL, 0, sleep);
    return true;
}

static status call_once(znear_client *client, Znear__Request *request, bool writes, int64_t deadline) {
    client->held.answered = false;
    TRY(ensure_connected(client, deadline));
    TRY(number_and_queue(client, request, CLASS_BLOCKING));
    status result = client_await(client, client->last_id, NULL, deadline, &client->held);
    return writes && !client->held.answered ? unanswered_write(client, client->last_id) : result;
}

status client_call(znear_client *client, const char *index, Znear__Request *request, znear_client_out out) {
    bool writes = op_is_write(request->op_case);
    if (out == ZNEAR_LATER) return client_queue(client, index, request, writes ? CLASS_LATER_WRITE : CLASS_LATER_READ);
    if (client->request.failed) return FAIL_MEMORY();
    address_request(client, index, request);
    int64_t deadline = client_deadline(client);
    int failures = 0;
    status result;
    do result = call_once(client, request, writes, deadline);
    while (result == ZNEAR_CLIENT_UNAVAILABLE && (!client->held.answered || client->held.not_ready) &&
           back_off(failures++, deadline));
    if (out != NULL) *out = result == ZNEAR_CLIENT_OK ? &client->held.reply : NULL;
    return result;
}

/* ---- Opening, closing and state ---- */

void znear_client_close(znear_client *client) {
    if (client == NULL) return;
    client_socket_close(&client->socket);
    liveness_reset(&client->liveness);
    SSL_CTX_free(client->security.context);
    if (client->token != NULL) explicit_bzero(client->token, strlen(client->token));
    free(client->servers);
    free(client->token);
    free(client->security.tls_ca);
    bytes_release(&client->later.bytes);
    bytes_release(&client->buffered.bytes);
    arena_release(&client->request);
    arena_release(&client->held.arena);
    free(client);
}

static bool copy_string(char **copy, const char *string) {
    return string == NULL || (*copy = strdup(string)) != NULL;
}

status znear_client_connect(const char *servers, const znear_client_options *options, znear_client **out) {
    static const znear_client_options defaults;
    if (options == NULL) options = &defaults;
    znear_client *client = calloc(1, sizeof *client);
    *out = NULL;
    if (client == NULL) return FAIL_MEMORY();
    client->socket.fd = -1;
    client->security.insecure = options->insecure;
    client->stale = options->stale;
    client->timeout_ms = options->timeout_ms != 0 ? options->timeout_ms : DEFAULT_TIMEOUT_MS;
    bool copied = copy_string(&client->servers, servers != NULL ? servers : DEFAULT_ADDRESS) &&
                  copy_string(&client->token, options->token) && copy_string(&client->security.tls_ca, options->tls_ca);
    client->server_count = 1;
    for (const char *at = client->servers; copied && *at != '\0'; at++) client->server_count += *at == ',';
    status result = copied ? client_connect_once(client, client_deadline(client)) : FAIL_MEMORY();
    if (result == ZNEAR_CLIENT_OK)
        *out = client;
    else
        znear_client_close(client);
    return result;
}

void znear_client_set_staged(znear_client *client, bool staged) {
    client->staged = staged;
}

uint64_t znear_client_last_request(const znear_client *client) {
    return client->last_id;
}

int znear_client_socket(const znear_client *client) {
    return client->socket.fd;
}

/* A socket is nearly always writable, so asking for that also wakes the caller for replies that are already here. */
short znear_client_events(const znear_client *client) {
    const client_socket *socket = &client->socket;
    size_t unread = socket->input.size - socket->taken;
    bool ready = client_socket_has_unsent(socket) || queue_size(&client->buffered) > 0 ||
                 (unread > 0 && frame_find(socket->input.data + socket->taken, unread, MAX_FRAME_BYTES, &(frame){0}) !=
                                    FRAME_PARTIAL);
    for (const znear_client_stream *stream = client->streams; stream != NULL && !ready; stream = stream->next)
        ready = queue_size(&stream->buffered) > 0;
    return ready ? POLLIN | POLLOUT : POLLIN;
}
