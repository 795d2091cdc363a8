/* nats.c gives up for good after some errors of a server's, and holds every caller up while it reconnects. So it is
 * never asked to: when a connection closes, a thread here makes another, with the same subscriptions, and only then
 * puts it in the place of the old. */
#include "cluster/nats/connection.h"

#include <assert.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

enum { MAX_PIECE_BYTES = 512 << 10, JETSTREAM_WAIT_MS = 1000, FLUSH_WAIT_MS = 250, CLOSE_WAIT_MS = 10000 };

static const int64_t FIRST_PAUSE = MILLISECONDS(100), LONGEST_PAUSE = SECONDS(1), REFUSAL_LASTS = SECONDS(10);

typedef struct nats_keeper {
    const cluster_options *options;
    nats_servers servers;
    size_t next_server;
    atomic_bool closing;
    thread thread;
    error logged[MAX_NATS_SERVERS]; /* each server's latest failure in this outage, so that it is logged once */

    pthread_mutex_t listeners_lock; /* guards the list, and is held while the session is replaced */
    nats_listener *listeners;

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t changed;
    nats_session *session;
    bool is_connected, has_given_up;
    error outage;                      /* why it is not connected */
    int64_t refused_since, refused_at; /* the first and the latest refusal of a run of them, or 0 */
} nats_keeper;

nats_name cluster_subject(const nats_client *nats, const char *format, ...) {
    nats_name subject;
    int size = snprintf(subject.text, sizeof subject.text, "%s.%016" PRIx64 ".", nats->options->name, nats->cluster);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(subject.text + size, sizeof subject.text - (size_t)size, format, arguments);
    va_end(arguments);
    return subject;
}

size_t message_fill(const nats_client *nats, bytes *message, const void *head, size_t head_size, const bytes *body,
                    size_t offset) {
    assert(offset <= body->size);
    size_t size = MIN(body->size - offset, nats->piece_bytes);
    message->size = 0;
    bytes_append(message, head, head_size);
    if (size > 0) bytes_append(message, body->data + offset, size);
    return size;
}

bool message_open(const natsMsg *message, void *head, size_t head_size, bytes *rest) {
    size_t size = (size_t)natsMsg_GetDataLength(message);
    if (size < head_size) return false;
    memcpy(head, natsMsg_GetData(message), head_size);
    *rest = (bytes){(uint8_t *)natsMsg_GetData(message) + head_size, size - head_size};
    return true;
}

/* ---- Sessions ---- */

nats_session *nats_hold(const nats_client *nats) {
    nats_keeper *self = nats->keeper;
    pthread_mutex_lock(&self->lock);
    nats_session *session = self->session;
    session->holders++;
    pthread_mutex_unlock(&self->lock);
    return session;
}

void nats_release(nats_session *session) {
    if (session == NULL || --session->holders > 0) return;
    jsCtx_Destroy(session->jetstream);
    natsConnection_Destroy(session->connection);
    free(session);
}

natsStatus nats_publish(const nats_client *nats, const char *subject, const char *reply, const void *data,
                        size_t size) {
    nats_session *session = nats_hold(nats);
    natsStatus status = reply != NULL
                            ? natsConnection_PublishRequest(session->connection, subject, reply, data, (int)size)
                            : natsConnection_Publish(session->connection, subject, data, (int)size);
    nats_release(session);
    return status;
}

natsStatus nats_request(const nats_client *nats, const char *subject, const void *data, size_t size, int wait_ms,
                        natsMsg **response) {
    nats_session *session = nats_hold(nats);
    natsStatus status = natsConnection_Request(response, session->connection, subject, data, (int)size, wait_ms);
    nats_release(session);
    return status;
}

void nats_unsubscribe_from(natsConnection *connection, natsSubscription *subscription) {
    if (subscription == NULL) return;
    /* This ends one that has had a message, without waiting for JetStream to delete its consumer. */
    natsSubscription_AutoUnsubscribe(subscription, 1);
    if (natsSubscription_IsValid(subscription)) natsSubscription_Unsubscribe(subscription);
    natsConnection_FlushTimeout(connection, FLUSH_WAIT_MS); /* The reader takes the answer, so it has moved on. */
    natsSubscription_Destroy(subscription);
}

void nats_unsubscribe(const nats_client *nats, natsSubscription *subscription) {
    nats_session *session = nats_hold(nats);
    nats_unsubscribe_from(session->connection, subscription);
    nats_release(session);
}

/* ---- Listeners ---- */

/* Senders pace themselves, so the library is given no limit at which to drop messages. */
static natsStatus subscribe(nats_listener *listener, natsConnection *connection) {
    natsSubscription **made = &listener->subscription;
    const char *subject = listener->subject.text;
    natsSubscription_Destroy(*made); /* Its connection is closed. */
    *made = NULL;
    natsStatus status = listener->queue != NULL
                            ? natsConnection_QueueSubscribe(made, connection, subject, listener->queue,
                                                            listener->handle, listener->context)
                            : natsConnection_Subscribe(made, connection, subject, listener->handle, listener->context);
    return status == NATS_OK ? natsSubscription_SetPendingLimits(*made, -1, -1) : status;
}

void nats_listen(const nats_client *nats, nats_listener *listener) {
    nats_keeper *self = nats->keeper;
    pthread_mutex_lock(&self->listeners_lock);
    listener->next = self->listeners;
    self->listeners = listener;
    nats_session *session = nats_hold(nats);
    /* The next connection will have the subscription. */
    if (subscribe(listener, session->connection) != NATS_OK) natsConnection_Close(session->connection);
    nats_release(session);
    pthread_mutex_unlock(&self->listeners_lock);
}

void nats_stop_listening(const nats_client *nats, nats_listener *listeners, size_t count, int drain_ms) {
    if (count == 0 || listeners->handle == NULL) return;
    nats_keeper *self = nats->keeper;
    pthread_mutex_lock(&self->listeners_lock);
    for (nats_listener **link = &self->listeners; *link != NULL;) {
        nats_listener *each = *link;
        bool is_named = false;
        for (size_t i = 0; i < count; i++) is_named |= each == &listeners[i];
        if (is_named)
            *link = each->next;
        else
            link = &each->next;
    }
    pthread_mutex_unlock(&self->listeners_lock);
    for (size_t i = 0; drain_ms > 0 && i < count; i++)
        natsSubscription_DrainTimeout(listeners[i].subscription, drain_ms);
    for (size_t i = 0; i < count; i++) {
        if (drain_ms > 0) natsSubscription_WaitForDrainCompletion(listeners[i].subscription, drain_ms);
        nats_unsubscribe(nats, listeners[i].subscription);
        listeners[i].subscription = NULL;
    }
}

/* ---- Connecting ---- */

static void on_closed(natsConnection *connection, void *context) {
    (void)connection;
    nats_keeper *self = context;
    pthread_mutex_lock(&self->lock);
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&self->lock);
}

/* Takes the connection over, also if it fails. */
static bool begin_session(nats_keeper *self, natsConnection *connection, const nats_server *server, error *error) {
    nats_session *session = malloc(sizeof *session);
    if (session == NULL) {
        natsConnection_Destroy(connection);
        return FAIL_MEMORY(error);
    }
    *session = (nats_session){.connection = connection, .server = server, .holders = 1};
    natsStatus status =
        natsConnection_JetStream(&session->jetstream, connection, &(jsOptions){.Wait = JETSTREAM_WAIT_MS});
    pthread_mutex_lock(&self->listeners_lock);
    for (nats_listener *each = self->listeners; each != NULL && status == NATS_OK; each = each->next)
        status = subscribe(each, connection);
    bool good = check_nats(status, "subscribe", error);
    nats_session *spent = session;
    if (good) {
        pthread_mutex_lock(&self->lock);
        spent = self->session;
        session->number = spent != NULL ? spent->number + 1 : 1;
        self->session = session;
        self->is_connected = true;
        self->refused_since = self->refused_at = 0;
        pthread_mutex_unlock(&self->lock);
    }
    pthread_mutex_unlock(&self->listeners_lock);
    nats_release(spent);
    return good;
}

static dial_outcome try_next_server(nats_keeper *self, size_t *tried, error *error) {
    *tried = self->next_server++ % self->servers.count;
    const nats_server *server = &self->servers.each[*tried];
    dial_request request = {self->options, self->options->credentials_file, on_closed, self, &self->closing};
    natsConnection *connection = NULL;
    dial_outcome outcome = nats_dial(server, &request, &connection, error);
    return outcome == DIAL_CONNECTED && !begin_session(self, connection, server, error) ? DIAL_UNANSWERED : outcome;
}

/* ---- Reconnecting ---- */

static bool is_refused(const nats_keeper *self) {
    return self->refused_at != 0 && steady_us() - self->refused_at < REFUSAL_LASTS;
}

/* A refusal says more than the silence of another server, so it stays the reason. */
static void note_failure(nats_keeper *self, size_t server, dial_outcome outcome, const error *failure) {
    if (strcmp(self->logged[server].message, failure->message) != 0)
        log_at(LEVEL_WARNING, "%s: %s", self->servers.each[server].name, failure->message);
    self->logged[server] = *failure;
    pthread_mutex_lock(&self->lock);
    if (outcome == DIAL_REFUSED || !is_refused(self)) self->outage = *failure;
    if (outcome == DIAL_REFUSED) {
        if (!is_refused(self)) self->refused_since = steady_us();
        self->refused_at = steady_us();
        self->has_given_up = self->refused_at - self->refused_since >= self->options->patience_us;
    }
    pthread_mutex_unlock(&self->lock);
}

static void pause_until(nats_keeper *self, int64_t moment) {
    pthread_mutex_lock(&self->lock);
    while (!self->closing && steady_us() < moment) cond_wait_until(&self->changed, &self->lock, moment);
    pthread_mutex_unlock(&self->lock);
}

/* Servers that do not answer are tried for ever, since a restart would not help and stale reads go on meanwhile. */
static void reconnect(nats_keeper *self) {
    int64_t pause = FIRST_PAUSE;
    memset(self->logged, 0, sizeof self->logged);
    for (size_t tries = 1; !self->closing && !self->has_given_up; tries++) {
        size_t server;
        error failure;
        dial_outcome outcome = try_next_server(self, &server, &failure);
        if (outcome == DIAL_CONNECTED) {
            log_info("connected to NATS again, at %s", self->servers.each[server].name);
            return;
        }
        if (!self->closing) note_failure(self, server, outcome, &failure);
        if (tries % self->servers.count != 0) continue;
        pause_until(self, steady_us() + pause / 2 + (int64_t)(random_id() % (uint64_t)(pause / 2)));
        pause = MIN(2 * pause, LONGEST_PAUSE);
    }
}

/* Only this thread replaces the session, so it need not hold it. The library is never called under the lock. */
static bool await_loss(nats_keeper *self) {
    natsConnection *connection = self->session->connection;
    while (!self->closing && !natsConnection_IsClosed(connection)) {
        pthread_mutex_lock(&self->lock);
        cond_wait_until(&self->changed, &self->lock, steady_us() + MILLISECONDS(250));
        pthread_mutex_unlock(&self->lock);
    }
    if (self->closing) return false;
    const char *detail = NULL;
    natsStatus status = natsConnection_GetLastError(connection, &detail);
    if (detail == NULL || *detail == '\0') detail = natsStatus_GetText(status);
    log_at(LEVEL_WARNING, "lost the connection to NATS at %s: %s", self->session->server->name, detail);
    pthread_mutex_lock(&self->lock);
    self->is_connected = false;
    (void)FAIL_FOR_NOW(&self->outage, "the connection to NATS was lost: %s", detail);
    pthread_mutex_unlock(&self->lock);
    return true;
}

static void *keep_connected(void *context) {
    nats_keeper *self = context;
    for (int64_t connected_at = steady_us(); await_loss(self); connected_at = steady_us()) {
        pause_until(self, connected_at + 2 * FIRST_PAUSE); /* A server may take each connection and drop it at once. */
        reconnect(self);
        if (!self->has_given_up) continue;
        kill(getpid(), SIGTERM); /* The daemon stops in order, and then asks nats_client_health() why. */
        break;
    }
    return NULL;
}

bool nats_client_is_connected(const nats_client *nats, error *error) {
    nats_keeper *self = nats->keeper;
    pthread_mutex_lock(&self->lock);
    bool is_connected = self->is_connected || FAIL_FOR_NOW(error, "%s", self->outage.message);
    pthread_mutex_unlock(&self->lock);
    return is_connected;
}

backend_health nats_client_health(const nats_client *nats, error *error) {
    nats_keeper *self = nats->keeper;
    pthread_mutex_lock(&self->lock);
    backend_health found = self->has_given_up ? BACKEND_FAILED : is_refused(self) ? BACKEND_FAILING : BACKEND_GOOD;
    if (found != BACKEND_GOOD)
        set_error(error, CODE(UNAVAILABLE), "NATS has refused this node for %" PRId64 " s: %s",
                  (self->refused_at - self->refused_since) / SECONDS(1), self->outage.message);
    pthread_mutex_unlock(&self->lock);
    return found;
}

/* ---- Starting and stopping ---- */

static bool make_keeper(nats_client *nats, const cluster_options *options, error *error) {
    nats->options = options;
    nats->node = random_id();
    nats->keeper = calloc(1, sizeof *nats->keeper);
    if (nats->keeper == NULL) return FAIL_MEMORY(error);
    nats->keeper->options = options;
    nats->keeper->next_server = random_id() % (1U << 30); /* Spreads the nodes over the servers. */
    return nats_servers_parse(options, &nats->keeper->servers, error);
}

/* Tries each server once. A refusal says more than the silence of another server. */
static bool connect_first(nats_keeper *self, error *error) {
    bool was_refused = false;
    for (size_t i = 0; i < self->servers.count && (i == 0 || !is_told_to_stop()); i++) {
        size_t server;
        struct error failure;
        dial_outcome outcome = try_next_server(self, &server, &failure);
        if (outcome == DIAL_CONNECTED) return true;
        if (was_refused) continue;
        set_error(error, failure.code, "%s (%s)", failure.message, self->servers.each[server].name);
        error->not_ready = failure.not_ready;
        was_refused = outcome == DIAL_REFUSED;
    }
    return false;
}

bool nats_client_connect(nats_client *nats, const cluster_options *options, error *error) {
    if (nats->keeper == NULL && !make_keeper(nats, options, error)) return false;
    nats_keeper *self = nats->keeper;
    if (self->thread.running) return nats_client_is_connected(nats, error);
    if (!connect_first(self, error)) return false;
    /* Half, so that a piece still fits when JetStream hands it back in base 64. */
    size_t payload = (size_t)natsConnection_GetMaxPayload(self->session->connection);
    nats->piece_bytes = MIN(payload / 2, MAX_PIECE_BYTES) & ~(size_t)7;
    return thread_start(&self->thread, keep_connected, self, error);
}

void nats_client_close(nats_client *nats) {
    nats_keeper *self = nats->keeper;
    if (self == NULL) return;
    self->closing = true;
    on_closed(NULL, self);
    thread_join(&self->thread);
    nats_release(self->session);
    nats_CloseAndWait(CLOSE_WAIT_MS);
    free(self);
}
