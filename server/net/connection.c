#include "net/connection.h"

#include <poll.h>
#include <unistd.h>

#include "api/session_watches.h"
#include "api/stream_table.h"
#include "base/memory.h"

enum {
    KEEPALIVE_SECONDS = 120,
    LINGER_US = 1000000,
    SHORT_READ_BYTES = 256,
    MANY_ROWS = 16,
    SMALL_REPLY_BYTES = 4096,
    KEPT_BUFFER_BYTES = 512 << 10
};

static const error stopping = {CODE(UNAVAILABLE), "the server is stopping"};
static const error too_much = {CODE(NO_MEMORY),
                               "the server has too little memory for this connection's requests, replies and streams"};

static uv_stream_t *stream_of(connection *self) {
    return (uv_stream_t *)&self->socket;
}

/* ---- Closing ---- */

/* The connection outlives its socket while the write path or another thread still points at it. */
static void free_if_unused(connection *self) {
    if (!self->offloaded) streams_close_all(&self->session); /* A pending write may be waiting for their memory. */
    if (!self->closed || self->offloaded || self->scheduled || self->session.pending_writes > 0 ||
        self->child_count > 0)
        return;
    worker *worker = self->worker;
    connection *parent = self->parent;
    if (parent != NULL) {
        TAILQ_REMOVE(&parent->children, self, in_parent);
        parent->child_bytes -= self->footprint;
        parent->child_count--;
        if (parent->closed && parent->child_count == 0) worker_schedule(worker, parent);
    }
    TAILQ_REMOVE(&worker->connections, self, in_all);
    worker->network->client_bytes -= self->footprint;
    if (self->relay == NULL) worker->network->connections--;
    self->protocol->destroy(self->reader);
    session_destroy(&self->session);
    worker_forget(worker, self);
    if (self->relay != NULL) znear_free(self->session.sink.state);
    SSL_free(self->tls);
    bytes_release(&self->wire);
    znear_free(self);
    worker_close_if_empty(worker);
}

static void on_closed(uv_handle_t *socket) {
    connection *self = socket->data;
    self->closed = true;
    free_if_unused(self);
}

static void close_alone(connection *self, const error *cause) {
    self->session.abandoned = true;
    if (self->closing) return;
    uv_close((uv_handle_t *)&self->socket, on_closed);
    self->closing = true;
    if (self->relay != NULL) self->relay->closed(self->relay, cause);
}

static void cut_off(connection *self, const error *cause) {
    close_alone(self, cause);
    for (connection *child = TAILQ_FIRST(&self->children); child != NULL; child = TAILQ_NEXT(child, in_parent))
        close_alone(child, cause);
}

static void close_now(connection *self) {
    cut_off(self, NULL);
}

void connection_close(connection *self) {
    close_now(self);
}

/* Closing with input unread would reset the connection, and the client might never see its last error. A
 * server that is stopping waits only for a client whose input it was still taking. */
static void close_gently(connection *self) {
    uv_os_fd_t descriptor;
    bool is_talking = self->protocol->stop != NULL && steady_us() - self->session.last_input < LINGER_US;
    if (self->input_ended || (self->worker->stop_by != 0 && !is_talking) ||
        uv_fileno((uv_handle_t *)&self->socket, &descriptor) != 0) {
        close_now(self);
    } else if (self->linger_until == 0) {
        shutdown(descriptor, SHUT_WR);
        self->linger_until = steady_us() + LINGER_US;
    }
}

/* ---- Sending ---- */

void connection_relayed(connection *self) {
    self->writing = false;
    self->wire.size = 0;
}

static void on_written(uv_write_t *write, int status) {
    connection *self = write->handle->data;
    if (status != 0) close_now(self);
    connection_relayed(self);
    if (!self->closing) connection_advance(self);
}

/* Empties `output`. Nothing is being written. */
static void send_bytes(connection *self, bytes *output) {
    bytes *wire = &self->wire;
    if (self->tls == NULL) {
        bytes spent = *wire;
        *wire = *output;
        *output = spent;
    } else if (!tls_send(self->tls, output, wire)) {
        close_now(self);
        return;
    }
    uv_buf_t rest = uv_buf_init((char *)wire->data, (unsigned)wire->size);
    int sent = rest.len > 0 && self->relay == NULL ? uv_try_write(stream_of(self), &rest, 1) : 0;
    if (sent > 0) {
        rest.base += sent;
        rest.len -= (size_t)sent;
    }
    if (rest.len == 0) {
        wire->size = 0;
        if (wire->capacity > KEPT_BUFFER_BYTES) bytes_release(wire);
    } else if (self->relay != NULL) {
        self->writing = true;
        self->last_progress = steady_us();
        self->relay->replied(self->relay);
    } else if ((sent >= 0 || sent == UV_EAGAIN) && uv_write(&self->write, stream_of(self), &rest, 1, on_written) == 0) {
        self->writing = true;
        self->unwritten = rest.len;
        self->last_progress = steady_us();
    } else {
        close_now(self);
    }
}

static void flush(connection *self) {
    bytes *output = &self->session.output;
    if (self->writing) return;
    if (self->probed && output->size > 0) {
        self->protocol->complete_probe(output);
        self->probed = false;
    }
    if (output->failed) return cut_off(self, &too_much);
    send_bytes(self, output);
    if (output->size == 0 && output->capacity > KEPT_BUFFER_BYTES) bytes_release(output);
}

/* TLS has a notice of its own, by which the client knows that nothing was cut off. False until that has been sent. */
static bool end_tls(connection *self) {
    if (self->tls == NULL || !SSL_is_init_finished(self->tls) || SSL_get_shutdown(self->tls) & SSL_SENT_SHUTDOWN)
        return true;
    SSL_shutdown(self->tls);
    flush(self);
    return !self->writing && !self->closing;
}

/* ---- Receiving ---- */

static void on_allocate(uv_handle_t *socket, size_t suggested, uv_buf_t *buffer) {
    (void)suggested;
    connection *self = socket->data;
    *buffer = uv_buf_init(self->worker->read_buffer, self->session.rights == RIGHTS_NONE ? 4096 : READ_BUFFER_BYTES);
}

static void take_input(connection *self, const char *received, size_t size) {
    enum { TLS_HANDSHAKE = 22 };

    static const error not_plain = {CODE(UNAUTHENTICATED), "this server speaks only TLS"};
    session *session = &self->session;
    memory_priority before = memory_set_priority(MEMORY_VITAL); /* The session bounds its input itself. */
    if (self->tls != NULL && session->last_input == 0 && received[0] != TLS_HANDSHAKE) {
        SSL_free(self->tls);
        self->tls = NULL;
        session_close(session, &not_plain);
    } else if (self->tls != NULL) {
        tls_state state = tls_receive(self->tls, received, size, self->input);
        self->input_ended |= state != TLS_OPEN;
        session->closing |= state == TLS_FAILED;
    } else {
        bytes_append(self->input, received, size);
    }
    memory_set_priority(before);
    session->last_input = steady_us();
}

void connection_receive(connection *self, const void *data, size_t size) {
    take_input(self, data, size);
    self->reading = self->protocol->wants_input(self->reader);
    worker_schedule(self->worker, self);
}

/* A stream with credit can go from one thread's turn straight to the next, and the loop then never reads the socket.
 * This takes the cancels and requests that came meanwhile. The end of the input, or an error, is left for the loop. */
static void read_between_turns(connection *self) {
    uv_os_fd_t descriptor;
    if (self->closing || self->relay != NULL || uv_fileno((uv_handle_t *)&self->socket, &descriptor) != 0) return;
    for (ssize_t size = READ_BUFFER_BYTES; size == READ_BUFFER_BYTES;) {
        if (self->input_ended || !self->protocol->wants_input(self->reader)) return;
        size = recv(descriptor, self->worker->read_buffer, READ_BUFFER_BYTES, MSG_DONTWAIT);
        if (size > 0) take_input(self, self->worker->read_buffer, (size_t)size);
    }
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *buffer) {
    connection *self = socket->data;
    if (size < 0 && size != UV_EOF) {
        close_now(self);
        return;
    }
    self->input_ended |= size == UV_EOF;
    if (size > 0 && !self->session.closing) take_input(self, buffer->base, (size_t)size);
    bool is_short = size > 0 && size < SHORT_READ_BYTES && self->protocol->pool_queries != NULL;
    bool may_wait = self->scheduled || is_short; /* for queries like it, from others */
    if (may_wait && !self->input_ended && self->protocol->wants_input(self->reader))
        worker_schedule(self->worker, self);
    else
        connection_advance(self);
}

static void set_reading(connection *self, bool wanted) {
    if (self->closing || wanted == self->reading) return;
    self->reading = wanted;
    if (self->relay != NULL) {
        if (wanted) self->relay->resumed(self->relay);
    } else if ((wanted ? uv_read_start(stream_of(self), on_allocate, on_read) : uv_read_stop(stream_of(self))) != 0) {
        close_now(self);
    }
}

/* ---- Running the session ---- */

static void submit_writes(connection *self) {
    job_list jobs = job_list_take(&self->session.writes);
    if (jobs.first == NULL) return;
    for (job *job = jobs.first; job != NULL; job = job->next) {
        job->deliver = worker_deliver;
        job->mailbox = self->worker;
        job->sender = self;
    }
    job_list_join(&self->worker->outbox, jobs.first, jobs.last);
    /* Many rows gain little from waiting for others, and their client can go on while the next connection is served. */
    if (jobs.first->rows >= MANY_ROWS) worker_apply_writes(self->worker);
}

static void run_offloaded(void *context) {
    connection *self = context;
    self->protocol->run_off_loop(self->reader);
}

static void on_offload_done(void *context) {
    connection *self = context;
    self->offloaded = false;
    for (job *job; (job = job_list_pop(&self->finished)) != NULL;)
        session_finish_write(&self->session, job, &self->worker->workspace);
    submit_writes(self);
    if (self->tick_due) self->protocol->tick(self->reader, steady_us());
    self->tick_due = false;
    if (streams_have_credit(&self->session)) read_between_turns(self);
    connection_advance(self);
}

void connection_finish_write(connection *self, job *job) {
    if (self->offloaded) {
        job_list_join(&self->finished, job, job);
    } else {
        session_finish_write(&self->session, job, &self->worker->workspace);
        worker_schedule(self->worker, self);
    }
}

static bool count_memory(connection *self) {
    size_t size = self->protocol->footprint(self->reader) + self->wire.capacity, siblings = 0;
    if (self->parent != NULL) {
        siblings = self->parent->child_bytes - self->footprint;
        self->parent->child_bytes = siblings + size;
    }
    return network_count_memory(self->worker->network, &self->footprint, size, siblings);
}

static void shed_memory(connection *self) {
    session *session = &self->session;
    size_t watch_bytes = session_watches_bytes(session);
    session_watches_shed(session, true);
    if (session_watches_bytes(session) < watch_bytes) return;
    if (self->protocol->refuse_large != NULL && self->protocol->refuse_large(self->reader, &too_much)) return;
    if (session->pending_writes > 0) return; /* Closing would not free them, and would leave their client in doubt. */
    bytes_release(self->input);
    bool is_passing = self->parent != NULL && self->wire.size <= SMALL_REPLY_BYTES; /* A socket would have taken it. */
    if ((self->writing && !is_passing) || session->output.size > KEPT_BUFFER_BYTES) cut_off(self, &too_much);
    session_close(session, &too_much);
}

static bool has_run_out(const connection *self) {
    return self->input->failed || self->session.output.failed;
}

void connection_advance(connection *self) {
    worker *worker = self->worker;
    session *session = &self->session;
    if (self->closing) {
        free_if_unused(self);
        return;
    }
    if (self->offloaded) return;

    session->unsent = self->wire.size;
    bool stops = worker->stop_by != 0 && self->protocol->stop == NULL;
    if (worker->stop_by != 0 && !stops) self->protocol->stop(self->reader);
    if (stops && session->pending_writes == 0) session_close(session, &stopping);
    session_need need =
        stops || has_run_out(self) ? NEEDS_NOTHING : self->protocol->run(self->reader, &worker->workspace);
    submit_writes(self);
    bool was_full = !session_has_room(session);
    if (has_run_out(self)) cut_off(self, &too_much);
    if (!self->closing) flush(self);
    session->unsent = self->wire.size;
    if (!count_memory(self) && !session->closing) {
        shed_memory(self);
        need = NEEDS_TURN;
    }
    if (self->closing) return;

    if (!self->writing && (session->closing || self->input_ended) && need == NEEDS_NOTHING &&
        self->protocol->is_idle(self->reader) && end_tls(self))
        close_gently(self);
    set_reading(self, !self->input_ended && need != NEEDS_THREAD &&
                          (self->linger_until != 0 || (!stops && self->protocol->wants_input(self->reader))));
    if (self->closing) return;
    if (need == NEEDS_THREAD) {
        self->offloaded = true;
        self->offload = (offload){.run = run_offloaded, .done = on_offload_done, .context = self};
        offload_start(&self->offload, &worker->loop);
    } else if (need == NEEDS_TURN || (was_full && session_has_room(session))) {
        worker_schedule(worker, self);
    }
}

/* For while nothing is being read. A client that has merely stopped sending still gets its answer. */
static void close_if_client_left(connection *self) {
    struct pollfd watched = {.events = POLLRDHUP};
    if (uv_fileno((uv_handle_t *)&self->socket, &watched.fd) != 0 || poll(&watched, 1, 0) <= 0) return;
    if (watched.revents != POLLRDHUP) return close_now(self);
    if (self->probed || self->writing || self->protocol->complete_probe == NULL) return;
    bytes probe = {0};
    bytes_append(&probe, &self->protocol->probe_byte, 1);
    self->probed = !probe.failed;
    if (self->probed) send_bytes(self, &probe);
    bytes_release(&probe);
}

void connection_tick(connection *self, int64_t now) {
    static const error unread = {CODE(TIMEOUT), "the replies were left unread for longer than --idle-timeout"};
    worker *worker = self->worker;
    if (self->closing) return;
    size_t unwritten = uv_stream_get_write_queue_size(stream_of(self));
    if (unwritten != self->unwritten) {
        self->unwritten = unwritten;
        self->last_progress = now;
    }
    bool stalled = self->writing && now - self->last_progress > worker->network->service.limits.idle_us;
    if (stalled) {
        cut_off(self, &unread);
    } else if (worker->stop_by != 0 && now > worker->stop_by) {
        cut_off(self, &stopping);
    } else if (self->linger_until != 0 && now > self->linger_until) {
        close_now(self);
    } else if (self->offloaded) {
        self->tick_due = true;
        if (worker->stop_by != 0) self->session.abandoned = true;
        close_if_client_left(self);
    } else {
        size_t output = self->session.output.size;
        self->protocol->tick(self->reader, now);
        if (!self->writing) bytes_release(&self->wire);
        if (!count_memory(self)) session_watches_shed(&self->session, true);
        if (self->session.output.size != output || worker->stop_by != 0) worker_schedule(worker, self);
    }
}

static connection *connection_new(worker *worker, const protocol *protocol, const reply_format *format) {
    connection *self = znear_calloc(1, sizeof *self + protocol->reader_size);
    if (self == NULL) return NULL;
    self->worker = worker;
    session_init(&self->session, &worker->network->service, format, steady_us());
    self->session.wake = worker_wake;
    self->session.wake_context = self;
    self->protocol = protocol;
    TAILQ_INIT(&self->children);
    self->input = protocol->open(self->reader, &self->session);
    if (self->input == NULL) {
        protocol->destroy(self->reader);
        session_destroy(&self->session);
        znear_free(self);
        return NULL;
    }
    TAILQ_INSERT_TAIL(&worker->connections, self, in_all);
    uv_tcp_init(&worker->loop, &self->socket);
    self->socket.data = self;
    return self;
}

connection *connection_open_relayed(worker *worker, relay *relay) {
    void *state = relay->state_size > 0 ? znear_calloc(1, relay->state_size) : NULL;
    connection *self =
        state != NULL || relay->state_size == 0 ? connection_new(worker, relay->protocol, relay->format) : NULL;
    if (self == NULL) {
        znear_free(state);
        return NULL;
    }
    self->relay = relay;
    self->session.sink.state = state;
    self->reading = self->protocol->wants_input(self->reader);
    self->parent = relay->parent;
    if (self->parent != NULL) {
        TAILQ_INSERT_TAIL(&self->parent->children, self, in_parent);
        self->parent->child_count++;
    }
    return self;
}

void connection_open(worker *worker, int socket, const protocol *protocol) {
    network *network = worker->network;
    connection *self = connection_new(worker, protocol, protocol->format);
    if (self == NULL) {
        close(socket);
        network->connections--;
        return;
    }
    bool opened = uv_tcp_open(&self->socket, socket) == 0;
    if (!opened) close(socket);
    if (!opened || (network->tls != NULL && (self->tls = tls_accept(network->tls, protocol->alpn)) == NULL))
        close_now(self);
    if (self->closing) return;
    uv_tcp_nodelay(&self->socket, true);
    uv_tcp_keepalive(&self->socket, true, KEEPALIVE_SECONDS);
    set_reading(self, true);
}
