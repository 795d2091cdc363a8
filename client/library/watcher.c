/* Watchers. A watch keeps its request as a frame, and is either open on the present connection or waiting to be. */
#include <poll.h>
#include <search.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "client.h"
#include "encode.h"
#include "members.h"

enum { PING_ID = 1, LONGEST_QUIET_MS = 5000, CONNECT_MS = 10000 };

typedef struct watch {
    uint64_t id;      /* the caller's */
    uint64_t request; /* never used for another watch, since events may follow a cancel */
    TAILQ_ENTRY(watch) in_list;
    members members;
    uint64_t opened_on; /* the number of the connection that it is open on; any other while it waits */
    bool accepted;      /* the server has once taken the query, so a limit is not the query's fault */
    size_t frame_size;
    uint8_t frame[];
} watch;

TAILQ_HEAD(watch_list, watch);

struct znear_client_watcher {
    znear_client *client;
    uint64_t connection; /* counts them, from 1 */
    uint64_t last_request;
    void *by_id, *by_request; /* for tsearch() */
    struct watch_list open, waiting;
    int failures;      /* since a watch last had its answer */
    int64_t retry_at;  /* until then nothing is opened, and no connection made */
    int64_t pinged_at; /* 0 unless a ping is unanswered */

    znear_client_part part;
    bytes records; /* of the part */
    arena events;
};

/* ---- The set of watches ---- */

static int compare_numbers(uint64_t left, uint64_t right) {
    return (left > right) - (left < right);
}

static int compare_ids(const void *left, const void *right) {
    return compare_numbers(((const watch *)left)->id, ((const watch *)right)->id);
}

static int compare_requests(const void *left, const void *right) {
    return compare_numbers(((const watch *)left)->request, ((const watch *)right)->request);
}

static watch *find_by_id(const znear_client_watcher *self, uint64_t id) {
    watch **slot = tfind(&(watch){.id = id}, &self->by_id, compare_ids);
    return slot != NULL ? *slot : NULL;
}

static bool is_open(const znear_client_watcher *self, const watch *watch) {
    return watch->opened_on == self->connection;
}

static watch *find_open(const znear_client_watcher *self, uint64_t request) {
    watch **slot = tfind(&(watch){.request = request}, &self->by_request, compare_requests);
    return slot != NULL && is_open(self, *slot) ? *slot : NULL;
}

static void free_watch(void *freed) {
    members_release(&((watch *)freed)->members);
    free(freed);
}

/* A lack of memory shows in the output, and ends the connection before anything more is sent. */
static void queue_control(znear_client_watcher *self, uint64_t id, Znear__Request *request) {
    request->id = id;
    if (self->client->socket.fd >= 0) frame_append(&self->client->socket.output, &request->base);
}

static void remove_watch(znear_client_watcher *self, watch *watch) {
    if (is_open(self, watch))
        queue_control(self, watch->request, &REQUEST(CANCEL, cancel, &(Znear__Empty)ZNEAR__EMPTY__INIT));
    struct watch_list *list = is_open(self, watch) ? &self->open : &self->waiting;
    TAILQ_REMOVE(list, watch, in_list);
    tdelete(watch, &self->by_id, compare_ids);
    tdelete(watch, &self->by_request, compare_requests);
    free_watch(watch);
}

bool znear_client_watcher_remove(znear_client_watcher *self, uint64_t id) {
    watch *watch = find_by_id(self, id);
    if (watch == NULL) return false;
    remove_watch(self, watch);
    if (self->client->socket.fd >= 0 && !self->client->socket.output.failed)
        client_socket_flush(&self->client->socket); /* A failure shows when a reply is awaited. */
    return true;
}

static status make_frame(znear_client_watcher *self, const char *index, const znear_client_watch_query *query,
                         bytes *frame) {
    TRY(check_watch(query));
    Znear__Request request = REQUEST(WATCH, watch, encode_watch(query, client_begin(self->client)));
    if (self->client->request.failed) return FAIL_MEMORY();
    request.id = ++self->last_request;
    request.index = binary_of_string(index);
    request.stale = self->client->stale;
    if (!frame_append(frame, &request.base)) return FAIL(LIMIT, "the request is over %d bytes", MAX_FRAME_BYTES);
    return frame->failed ? FAIL_MEMORY() : ZNEAR_CLIENT_OK;
}

static status add_watch(znear_client_watcher *self, uint64_t id, const bytes *frame, bool moves) {
    watch *added = malloc(sizeof *added + frame->size);
    if (added == NULL) return FAIL_MEMORY();
    *added = (watch){id, self->last_request, .members.moves = moves, .frame_size = frame->size};
    memcpy(added->frame, frame->data, frame->size);
    TAILQ_INSERT_TAIL(&self->waiting, added, in_list);
    if (tsearch(added, &self->by_id, compare_ids) != NULL &&
        tsearch(added, &self->by_request, compare_requests) != NULL)
        return ZNEAR_CLIENT_OK;
    remove_watch(self, added);
    return FAIL_MEMORY();
}

status znear_client_watcher_add(znear_client_watcher *self, uint64_t id, const char *index,
                                const znear_client_watch_query *query) {
    if (find_by_id(self, id) != NULL) return FAIL(INVALID, "the watcher already has a watch with this id");
    bytes frame = {0};
    status result = make_frame(self, index, query, &frame);
    if (result == ZNEAR_CLIENT_OK) result = add_watch(self, id, &frame, query->moves);
    bytes_release(&frame);
    return result;
}

/* ---- The connection ---- */

/* Whether a later try may succeed where this error came. */
static bool may_pass(status error) {
    return error == ZNEAR_CLIENT_UNAVAILABLE || error == ZNEAR_CLIENT_TIMEOUT || error == ZNEAR_CLIENT_LIMIT ||
           error == ZNEAR_CLIENT_NO_MEMORY;
}

static void put_off_retry(znear_client_watcher *self) {
    self->retry_at = now_ms() + client_pause_ms(self->failures);
    if (self->failures < INT16_MAX) self->failures++;
}

/* The connection was lost, or could not be made. Returns ZNEAR_CLIENT_AGAIN unless the caller must know. */
static status lose_connection(znear_client_watcher *self, status error) {
    client_disconnect(self->client, false);
    TAILQ_CONCAT(&self->open, &self->waiting, in_list);
    TAILQ_CONCAT(&self->waiting, &self->open, in_list);
    self->connection++;
    self->pinged_at = 0;
    put_off_retry(self);
    return may_pass(error) ? ZNEAR_CLIENT_AGAIN : error;
}

static void open_waiting(znear_client_watcher *self) {
    for (watch *each = TAILQ_FIRST(&self->waiting); each != NULL; each = TAILQ_NEXT(each, in_list)) {
        members_restart(&each->members);
        each->opened_on = self->connection;
        bytes_append(&self->client->socket.output, each->frame, each->frame_size);
    }
    TAILQ_CONCAT(&self->open, &self->waiting, in_list);
}

/* When to send a ping or, once that is done, to take the server for dead. */
static int64_t check_time(const znear_client_watcher *self) {
    const znear_client *client = self->client;
    if (self->pinged_at != 0) return self->pinged_at + client->timeout_ms;
    uint32_t quiet_ms = client->server_count > 1 ? LIVENESS_QUIET_MS : LONGEST_QUIET_MS;
    return client->last_received_ms + MIN(client->timeout_ms / 4 + 1, quiet_ms);
}

/* For when no reply is waiting: a reader that was away has not given the server its chance before that. */
static status check_alive(znear_client_watcher *self) {
    if (self->client->last_received_ms > self->pinged_at) self->pinged_at = 0;
    if (now_ms() < check_time(self))
        return self->pinged_at != 0 ? client_check_liveness(self->client) : ZNEAR_CLIENT_AGAIN;
    if (self->pinged_at != 0)
        return FAIL(TIMEOUT, "the server did not answer a ping within %u ms", self->client->timeout_ms);
    self->pinged_at = now_ms();
    queue_control(self, PING_ID, &REQUEST(PING, ping, &(Znear__Empty)ZNEAR__EMPTY__INIT));
    return ZNEAR_CLIENT_AGAIN;
}

/* Waits for the socket, or until something else is due. */
static void wait_until(const znear_client_watcher *self, int64_t deadline) {
    const znear_client *client = self->client;
    if (client->socket.fd >= 0) deadline = MIN(deadline, check_time(self));
    if (client->socket.fd < 0 || !TAILQ_EMPTY(&self->waiting)) deadline = MIN(deadline, self->retry_at);
    int64_t wait = MIN(deadline - now_ms(), self->pinged_at != 0 ? LIVENESS_CHECK_MS : LONGEST_QUIET_MS);
    poll(&(struct pollfd){client->socket.fd, znear_client_events(client)}, 1, (int)MAX(wait, 0));
}

/* ---- Replies ---- */

static void clear_part(znear_client_watcher *self) {
    self->part = (znear_client_part){0};
    bytes_release(&self->records);
    arena_reset(&self->events, SIZE_MAX);
}

static status end_watch(znear_client_watcher *self, watch *watch, status error) {
    self->part = (znear_client_part){watch->id, .ended = true};
    remove_watch(self, watch);
    return error;
}

static status take_error(znear_client_watcher *self, watch *watch, status error) {
    if (!may_pass(error) || (!watch->accepted && error != ZNEAR_CLIENT_UNAVAILABLE))
        return end_watch(self, watch, error);
    if (TAILQ_EMPTY(&self->waiting)) put_off_retry(self);
    watch->opened_on = 0;
    TAILQ_REMOVE(&self->open, watch, in_list);
    TAILQ_INSERT_TAIL(&self->waiting, watch, in_list);
    return ZNEAR_CLIENT_AGAIN;
}

static status take_events(znear_client_watcher *self, watch *watch, const decoded_reply *reply) {
    if (reply->events == NULL) return end_watch(self, watch, FAIL(UNSUPPORTED, "the server's reply has no events"));
    watch->accepted = true;
    bool synced;
    if (!members_take(&watch->members, reply, &self->records, &synced)) return end_watch(self, watch, FAIL_MEMORY());
    if (!synced && self->records.size == 0) return ZNEAR_CLIENT_AGAIN;
    if (synced) self->failures = 0;
    self->part = (znear_client_part){watch->id, .synced = synced};
    records_unpack(&self->records, &self->events, &self->part);
    return self->events.failed ? end_watch(self, watch, FAIL_MEMORY()) : ZNEAR_CLIENT_OK;
}

/* Takes the replies that have arrived, up to the first that is for the caller. ZNEAR_CLIENT_AGAIN if none is. */
static status take_replies(znear_client_watcher *self) {
    znear_client *client = self->client;
    for (;;) {
        if (!TAILQ_EMPTY(&self->waiting) && now_ms() >= self->retry_at) open_waiting(self);
        if (client->socket.output.failed) return lose_connection(self, FAIL_MEMORY());
        status result = client_await(client, ANY_REQUEST, NULL, NO_WAIT, &client->held);
        if (client->socket.fd < 0) return lose_connection(self, result);
        if (result == ZNEAR_CLIENT_AGAIN) break;
        self->pinged_at = 0;
        watch *watch = find_open(self, client->held.reply.request);
        if (watch == NULL) continue;
        result = result == ZNEAR_CLIENT_OK ? take_events(self, watch, &client->held) : take_error(self, watch, result);
        if (result != ZNEAR_CLIENT_AGAIN) return result;
    }
    status alive = check_alive(self);
    return alive == ZNEAR_CLIENT_AGAIN ? alive : lose_connection(self, alive);
}

static status advance(znear_client_watcher *self) {
    znear_client *client = self->client;
    if (client->socket.fd < 0) {
        if (now_ms() < self->retry_at) return ZNEAR_CLIENT_AGAIN;
        status result = client_connect_once(client, now_ms() + MIN(client->timeout_ms, CONNECT_MS));
        if (result != ZNEAR_CLIENT_OK) return lose_connection(self, result);
    }
    return take_replies(self);
}

status znear_client_watcher_next(znear_client_watcher *self, int timeout_ms, const znear_client_part **part) {
    clear_part(self);
    *part = &self->part;
    if (self->by_id == NULL) return ZNEAR_CLIENT_END;
    int64_t deadline = timeout_ms < 0 ? INT64_MAX : now_ms() + timeout_ms;
    for (;;) {
        status result = advance(self);
        if (result != ZNEAR_CLIENT_AGAIN || now_ms() >= deadline) return result;
        wait_until(self, deadline);
    }
}

/* ---- Opening, closing and state ---- */

const char *znear_client_watcher_outage(const znear_client_watcher *self) {
    return self->client->socket.fd < 0 ? self->client->disconnect_reason : NULL;
}

static void leave_watch(void *watch) {
    (void)watch;
}

void znear_client_watcher_free(znear_client_watcher *self) {
    if (self == NULL) return;
    tdestroy(self->by_request, leave_watch);
    tdestroy(self->by_id, free_watch);
    znear_client_close(self->client);
    bytes_release(&self->records);
    arena_release(&self->events);
    free(self);
}

status znear_client_watcher_new(const znear_client *client, znear_client_watcher **out) {
    *out = NULL;
    znear_client_watcher *self = calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    self->connection = 1;
    self->last_request = PING_ID;
    TAILQ_INIT(&self->open);
    TAILQ_INIT(&self->waiting);
    znear_client_options options = {client->timeout_ms, client->token, client->security.tls_ca,
                                    client->security.insecure, client->stale};
    status result = znear_client_connect(client->servers, &options, &self->client);
    if (result == ZNEAR_CLIENT_OK)
        *out = self;
    else
        znear_client_watcher_free(self);
    return result;
}

status znear_client_watch(const znear_client *client, const char *index, const znear_client_watch_query *query,
                          znear_client_watcher **out) {
    TRY(znear_client_watcher_new(client, out));
    status result = znear_client_watcher_add(*out, 0, index, query);
    if (result == ZNEAR_CLIENT_OK) return result;
    znear_client_watcher_free(*out);
    *out = NULL;
    return result;
}
