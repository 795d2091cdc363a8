#include "cluster/rpc/transport.h"

#include <inttypes.h>
#include <stdio.h>

#include "cluster/rpc/wire.h"

enum { QUEUE_WAIT_MS = 100, SHARD_WAIT_MS = 500, PAUSES_PER_KEEPALIVE = 5, MAX_CALL_BYTES = 1 << 30 };

static const int64_t KEEP_CHOICE = SECONDS(1), SEEK_FOR = SECONDS(2), SILENCE = SECONDS(3);

typedef enum inbound_state { INBOUND_ARRIVING, INBOUND_QUEUED, INBOUND_TAKEN } inbound_state;

typedef struct inbound_call {
    struct inbound_call *next;
    uint64_t caller, call;
    inbound_state state;
    int64_t last_heard;
    bytes request;
    bytes response; /* if it is here before the call is taken, it only waits for the pacer */
} inbound_call;

static bool open_fragment(const natsMsg *message, rpc_fragment *head, bytes *fragment) {
    return rpc_open(&znear__rpc__fragment__descriptor, rpc_data_of(message), &head->base, fragment);
}

static nats_name response_subject(const nats_client *nats, uint64_t caller, uint64_t call) {
    return cluster_subject(nats, "answer.%016" PRIx64 ".%" PRIu64, caller, call);
}

/* The messages of one request or response. */
typedef struct transfer {
    uint64_t node;
    nats_name subject;
    nats_name bounce_to; /* unless it is empty, NATS tells this subject if no one listens */
    rpc_fragment head;
    const bytes *body;
} transfer;

static transfer request_transfer(const nats_client *nats, uint64_t node, uint64_t call, const bytes *request) {
    return (transfer){node, cluster_subject(nats, "node.%016" PRIx64, node),
                      call != 0 ? response_subject(nats, nats->node, call) : (nats_name){""},
                      (rpc_fragment){.caller = nats->node, .call = call}, request};
}

static transfer response_transfer(const nats_client *nats, uint64_t caller, uint64_t call, const bytes *response) {
    return (transfer){caller, response_subject(nats, caller, call), .body = response};
}

static bool publish_fragment(const nats_client *nats, transfer *self, size_t size) {
    bytes message = {0};
    self->head.total = self->body->size;
    rpc_header header = rpc_pack(&znear__rpc__fragment__descriptor, &self->head.base);
    bytes_room(&message, sizeof header + size);
    bytes_append(&message, &header, sizeof header);
    bytes_append(&message, self->body->data + self->head.offset, size);
    self->head.offset += size;
    const char *reply = self->bounce_to.text[0] != '\0' ? self->bounce_to.text : NULL;
    natsStatus status =
        message.failed ? NATS_NO_MEMORY : nats_publish(nats, self->subject.text, reply, message.data, message.size);
    bytes_release(&message);
    return status == NATS_OK;
}

/* The pacer has reserved `size`. */
static bool send_fragment(const rpc_transport *rpc, transfer *self, size_t size) {
    bool published = publish_fragment(rpc->nats, self, size);
    pacer_sent(rpc->pacer, self->node, size);
    return published;
}

/* OUTBOUND_WAITING if every fragment was published. */
static outbound_state send_paced(const rpc_transport *rpc, transfer self) {
    if (self.body->failed) return OUTBOUND_UNDELIVERED;
    while (self.head.offset < self.body->size) {
        size_t size = pacer_await(rpc->pacer, self.node, self.body->size - self.head.offset);
        if (size == 0) return OUTBOUND_UNDELIVERED;
        if (!send_fragment(rpc, &self, size)) return OUTBOUND_LOST;
    }
    return OUTBOUND_WAITING;
}

/* False if an earlier fragment was lost, the call is too large, or memory ran out. */
static bool add_fragment(bytes *body, const rpc_fragment *head, const bytes *fragment) {
    if (head->offset != body->size || head->total > MAX_CALL_BYTES) return false;
    if (head->offset == 0) bytes_room(body, head->total);
    bytes_append(body, fragment->data, fragment->size);
    return !body->failed;
}

/* ---- Discovery ---- */

/* A caller with another version is told that this node is not ready, so it never sends a call here. */
static void on_discovery(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)unused;
    const rpc_transport *rpc = context;
    bytes data = rpc_data_of(message);
    rpc_discover request;
    rpc_discovered response = {.version = RPC_VERSION};
    if (rpc_unpack(&znear__rpc__discover__descriptor, data.data, data.size, &request.base) &&
        request.version == RPC_VERSION && rpc->handlers.is_ready(rpc->handlers.context, request.stale))
        response.node = rpc->nats->node;
    rpc_header header = rpc_pack(&znear__rpc__discovered__descriptor, &response.base);
    bool to_all = strstr(natsMsg_GetSubject(message), ".all.") != NULL;
    if (natsMsg_GetReply(message) != NULL && (response.node != 0 || !to_all))
        natsConnection_Publish(connection, natsMsg_GetReply(message), header.packed, header.size);
    natsMsg_Destroy(message);
}

/* Asks "any" one node of the shard, or "all" of them. Sets *node to a ready one or to 0, and sets *met_other_version if
 * the node that responded has another RPC_VERSION.
 *
 * Release 1 responds with the 8 raw bytes of its id. They cannot pass for a ready node's response, which takes 11. */
static natsStatus discover(const nats_client *nats, const char *whom, size_t shard, bool stale, int wait_ms,
                           uint64_t *node, bool *met_other_version) {
    natsMsg *message = NULL;
    rpc_discover request = {.version = RPC_VERSION, .stale = stale};
    rpc_header header = rpc_pack(&znear__rpc__discover__descriptor, &request.base);
    natsStatus status = nats_request(nats, cluster_subject(nats, "%s.%zu", whom, shard).text, header.packed,
                                     header.size, wait_ms, &message);
    *node = 0;
    if (status != NATS_OK) return status;
    bytes data = rpc_data_of(message);
    rpc_discovered response;
    if (rpc_unpack(&znear__rpc__discovered__descriptor, data.data, data.size, &response.base) &&
        response.version == RPC_VERSION)
        *node = response.node;
    else
        *met_other_version = true;
    natsMsg_Destroy(message);
    return status;
}

static node_choice choice_for(rpc_transport *rpc, size_t shard, bool stale) {
    pthread_mutex_lock(&rpc->lock);
    node_choice choice = rpc->choices[stale][shard];
    pthread_mutex_unlock(&rpc->lock);
    if (steady_us() - choice.chosen_at >= KEEP_CHOICE) choice.node = 0;
    return choice;
}

uint64_t rpc_chosen_node(rpc_transport *rpc, size_t shard, bool stale) {
    return choice_for(rpc, shard, stale).node;
}

bool rpc_choose_node(rpc_transport *rpc, size_t shard, bool stale, uint64_t *node, error *error) {
    node_choice choice = choice_for(rpc, shard, stale);
    if ((*node = choice.node) != 0) return true;

    /* A node vanishes for a moment while it changes NATS servers, so keep trying for SEEK_FOR. That counts from the
     * first failure, so later calls to a dead shard fail at once. */
    natsStatus status;
    bool met_other_version = false;
    for (int64_t since = choice.failing_since != 0 ? choice.failing_since : steady_us();; pause_briefly()) {
        status = discover(rpc->nats, "any", shard, stale, QUEUE_WAIT_MS, node, &met_other_version);
        /* The node that the queue group picked may be unready, or cut off without NATS knowing yet. */
        if (*node == 0) status = discover(rpc->nats, "all", shard, stale, SHARD_WAIT_MS, node, &met_other_version);
        choice = (node_choice){*node, steady_us(), *node != 0 ? 0 : since};
        if (*node != 0 || steady_us() - since > SEEK_FOR) break;
    }
    pthread_mutex_lock(&rpc->lock);
    rpc->choices[stale][shard] = choice;
    pthread_mutex_unlock(&rpc->lock);
    if (status == NATS_NO_RESPONDERS) return FAIL(error, UNAVAILABLE, "shard %zu has no live node", shard);
    if (*node == 0 && met_other_version)
        return FAIL_FOR_NOW(error, "a node of shard %zu runs a release that znear %s cannot call", shard,
                            znear_version());
    return *node != 0 || FAIL_FOR_NOW(error, "no node of shard %zu is ready and within reach", shard);
}

void rpc_forget_node(rpc_transport *rpc, size_t shard) {
    pthread_mutex_lock(&rpc->lock);
    rpc->choices[false][shard].node = rpc->choices[true][shard].node = 0;
    pthread_mutex_unlock(&rpc->lock);
}

/* ---- Outbound calls ---- */

static outbound_state take_response(outbound_call *outbound, natsMsg *message) {
    rpc_fragment head;
    bytes fragment;
    if (natsMsg_IsNoResponders(message)) return OUTBOUND_UNDELIVERED;
    if (!open_fragment(message, &head, &fragment)) return OUTBOUND_UNREADABLE;
    outbound->last_heard = steady_us();
    if (head.total == 0) return OUTBOUND_WAITING;
    if (!add_fragment(outbound->response, &head, &fragment)) return OUTBOUND_LOST;
    return outbound->response->size == head.total ? OUTBOUND_ANSWERED : OUTBOUND_WAITING;
}

/* Under the lock. OUTBOUND_WAITING changes nothing. */
static void end_call(outbound_call *outbound, outbound_state state) {
    if (outbound->state != OUTBOUND_WAITING || state == OUTBOUND_WAITING) return;
    outbound->state = state;
    if (outbound->listener.ended != NULL)
        outbound->listener.ended(outbound->listener.context);
    else
        pthread_cond_signal(&outbound->ended);
}

static void on_response(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)connection;
    (void)unused;
    rpc_transport *rpc = context;
    uint64_t id = strtoull(strrchr(natsMsg_GetSubject(message), '.') + 1, NULL, 10);
    memory_set_priority(MEMORY_REQUEST);
    pthread_mutex_lock(&rpc->lock);
    id_entry *found = id_table_find(&rpc->outbound_by_id, id);
    outbound_call *outbound = found != NULL ? CONTAINER_OF(found, outbound_call, by_id) : NULL;
    if (outbound != NULL && outbound->state == OUTBOUND_WAITING) end_call(outbound, take_response(outbound, message));
    pthread_mutex_unlock(&rpc->lock);
    natsMsg_Destroy(message);
}

/* Returns the call's id, or 0 if it has ended for lack of memory. */
static uint64_t begin_call(rpc_transport *rpc, outbound_call *outbound, bytes *response, outbound_listener listener) {
    *outbound = (outbound_call){
        .last_heard = steady_us(), .ended = PTHREAD_COND_INITIALIZER, .listener = listener, .response = response};
    pthread_mutex_lock(&rpc->lock);
    outbound->by_id.id = ++rpc->last_id;
    if (id_table_add(&rpc->outbound_by_id, &outbound->by_id)) {
        LIST_INSERT_HEAD(&rpc->outbound_calls, outbound, in_transport);
    } else {
        outbound->by_id.id = 0;
        end_call(outbound, OUTBOUND_UNDELIVERED);
    }
    pthread_mutex_unlock(&rpc->lock);
    return outbound->by_id.id;
}

static void note_sent(rpc_transport *rpc, outbound_call *outbound, outbound_state state) {
    pthread_mutex_lock(&rpc->lock);
    outbound->last_heard = steady_us();
    end_call(outbound, state);
    pthread_mutex_unlock(&rpc->lock);
}

void rpc_notify(rpc_transport *rpc, uint64_t node, const bytes *request) {
    transfer notice = request_transfer(rpc->nats, node, 0, request);
    publish_fragment(rpc->nats, &notice, request->size);
}

void rpc_send(rpc_transport *rpc, uint64_t node, const bytes *request, outbound_call *outbound, bytes *response) {
    uint64_t id = begin_call(rpc, outbound, response, (outbound_listener){0});
    if (id != 0) note_sent(rpc, outbound, send_paced(rpc, request_transfer(rpc->nats, node, id, request)));
}

bool rpc_try_send(rpc_transport *rpc, uint64_t node, const bytes *request, outbound_call *outbound, bytes *response,
                  outbound_listener listener) {
    uint64_t id = begin_call(rpc, outbound, response, listener);
    if (id == 0 || !pacer_try_whole(rpc->pacer, node, request->size)) {
        rpc_cancel(rpc, outbound);
        return false;
    }
    transfer whole = request_transfer(rpc->nats, node, id, request);
    if (!send_fragment(rpc, &whole, request->size)) note_sent(rpc, outbound, OUTBOUND_LOST);
    return true;
}

static void forget_locked(rpc_transport *rpc, outbound_call *outbound) {
    if (outbound->by_id.id == 0) return;
    id_table_remove(&rpc->outbound_by_id, &outbound->by_id);
    LIST_REMOVE(outbound, in_transport);
    outbound->by_id.id = 0;
}

void rpc_cancel(rpc_transport *rpc, outbound_call *outbound) {
    if (outbound->by_id.id == 0) return;
    pthread_mutex_lock(&rpc->lock);
    forget_locked(rpc, outbound);
    pthread_mutex_unlock(&rpc->lock);
}

static outbound_state state_by_clock(const outbound_call *outbound, int64_t deadline) {
    int64_t now = steady_us();
    return now > deadline ? OUTBOUND_LATE : now - outbound->last_heard > SILENCE ? OUTBOUND_LOST : OUTBOUND_WAITING;
}

outbound_state rpc_await(rpc_transport *rpc, outbound_call *outbound, deadline deadline) {
    pthread_mutex_lock(&rpc->lock);
    while (outbound->state == OUTBOUND_WAITING) {
        outbound->state = *deadline.abandoned ? OUTBOUND_LATE : state_by_clock(outbound, deadline.at);
        if (outbound->state == OUTBOUND_WAITING) wait_briefly(&outbound->ended, &rpc->lock);
    }
    forget_locked(rpc, outbound);
    pthread_mutex_unlock(&rpc->lock);
    return outbound->state;
}

/* Does for the calls with a listener what rpc_await() does for the others. */
static void end_overdue_calls(rpc_transport *rpc) {
    pthread_mutex_lock(&rpc->lock);
    for (outbound_call *each = LIST_FIRST(&rpc->outbound_calls); each != NULL; each = LIST_NEXT(each, in_transport))
        if (each->listener.ended != NULL) end_call(each, state_by_clock(each, each->listener.deadline));
    pthread_mutex_unlock(&rpc->lock);
}

/* ---- Inbound calls ---- */

static void remove_inbound(inbound_call **link) {
    inbound_call *gone = *link;
    *link = gone->next;
    bytes_release(&gone->request);
    bytes_release(&gone->response);
    free(gone);
}

/* Takes over `response`, which is empty unless the call has been answered. */
static void take_fragment(rpc_transport *rpc, const rpc_fragment *head, const bytes *fragment, bytes *response) {
    inbound_call **link = &rpc->inbound_calls;
    while (*link != NULL &&
           ((*link)->state != INBOUND_ARRIVING || (*link)->caller != head->caller || (*link)->call != head->call))
        link = &(*link)->next;
    if (*link == NULL && (*link = calloc(1, sizeof **link)) == NULL) return;
    inbound_call *inbound = *link;
    inbound->caller = head->caller;
    inbound->call = head->call;
    inbound->last_heard = steady_us();
    inbound->response = *response;
    *response = (bytes){0};
    if (!add_fragment(&inbound->request, head, fragment)) {
        remove_inbound(link);
    } else if (inbound->request.size == head->total) {
        inbound->state = INBOUND_QUEUED;
        pthread_cond_signal(&rpc->queued);
    }
}

/* Waking a thread takes longer than a short read, so those are made by the thread that receives them. Longer ones are
 * left to the others while requests are waiting, so that they use all the cores. */
static bool is_worth_trying(const rpc_transport *rpc, natsSubscription *requests, const rpc_fragment *head,
                            const bytes *fragment) {
    enum { MOST_BYTES = 16 << 10, SHORT_CALL_US = 50 };

    if (head->call == 0 || head->offset != 0 || fragment->size != head->total || head->total > MOST_BYTES) return false;
    int waiting = 0;
    if (rpc->quick_call_us > SHORT_CALL_US) natsSubscription_GetPending(requests, &waiting, NULL);
    return waiting == 0;
}

/* False if a thread must take the call: to send `response`, or to make one if that is empty. */
static bool answer_at_once(rpc_transport *rpc, const rpc_fragment *head, const bytes *request, bytes *response) {
    int64_t start = steady_us();
    bool handled = rpc->handlers.handle_quickly(rpc->handlers.context, *request, response);
    rpc->quick_call_us = steady_us() - start;
    if (!handled || !pacer_try_whole(rpc->pacer, head->caller, response->size)) return false;
    transfer whole = response_transfer(rpc->nats, head->caller, head->call, response);
    send_fragment(rpc, &whole, response->size);
    return true;
}

static void on_request(natsConnection *connection, natsSubscription *requests, natsMsg *message, void *context) {
    rpc_transport *rpc = context;
    rpc_fragment head;
    bytes fragment, response = {0};
    memory_set_priority(MEMORY_REQUEST);
    if (open_fragment(message, &head, &fragment)) {
        if (!is_worth_trying(rpc, requests, &head, &fragment) || !answer_at_once(rpc, &head, &fragment, &response)) {
            pthread_mutex_lock(&rpc->lock);
            take_fragment(rpc, &head, &fragment, &response);
            pthread_mutex_unlock(&rpc->lock);
        }
        bytes_release(&response);
    } else if (natsMsg_GetReply(message) != NULL) {
        /* An empty response ends the call as OUTBOUND_UNREADABLE, so the caller need not wait for silence. */
        natsConnection_Publish(connection, natsMsg_GetReply(message), NULL, 0);
    }
    natsMsg_Destroy(message);
}

static void serve_call(rpc_transport *rpc, inbound_call *inbound) {
    bytes *response = &inbound->response;
    if (response->size == 0) rpc->handlers.handle(rpc->handlers.context, inbound->request, response);
    if (inbound->call != 0) send_paced(rpc, response_transfer(rpc->nats, inbound->caller, inbound->call, response));
    bytes_release(response);
}

static void *serve_calls(void *context) {
    rpc_transport *rpc = context;
    pthread_mutex_lock(&rpc->lock);
    for (;;) {
        inbound_call *next = rpc->inbound_calls;
        while (next != NULL && next->state != INBOUND_QUEUED) next = next->next;
        if (next == NULL && rpc->closing) break;
        if (next == NULL) {
            pthread_cond_wait(&rpc->queued, &rpc->lock);
            continue;
        }
        next->state = INBOUND_TAKEN;
        pthread_mutex_unlock(&rpc->lock);
        serve_call(rpc, next);
        pthread_mutex_lock(&rpc->lock);
        inbound_call **link = &rpc->inbound_calls;
        while (*link != next) link = &(*link)->next;
        remove_inbound(link);
    }
    pthread_mutex_unlock(&rpc->lock);
    return NULL;
}

/* Appends a keepalive for each call under way, and drops the calls whose remaining fragments were lost. False when
 * closing. */
static bool list_inbound(rpc_transport *rpc, bytes *heads) {
    pthread_mutex_lock(&rpc->lock);
    for (inbound_call **link = &rpc->inbound_calls; *link != NULL;) {
        const inbound_call *each = *link;
        if (each->state == INBOUND_ARRIVING && steady_us() - each->last_heard > SILENCE) {
            remove_inbound(link);
            continue;
        }
        if (each->call != 0)
            bytes_append(heads, &(rpc_fragment){.caller = each->caller, .call = each->call}, sizeof(rpc_fragment));
        link = &(*link)->next;
    }
    bool open = !rpc->closing;
    pthread_mutex_unlock(&rpc->lock);
    return open;
}

static void *send_keepalives(void *context) {
    rpc_transport *rpc = context;
    for (bool open = true; open;) {
        bytes heads = {0};
        open = list_inbound(rpc, &heads);
        for (size_t i = 0; i < heads.size / sizeof(rpc_fragment); i++) {
            rpc_fragment *head = (rpc_fragment *)heads.data + i;
            rpc_header header = rpc_pack(&znear__rpc__fragment__descriptor, &head->base);
            nats_publish(rpc->nats, response_subject(rpc->nats, head->caller, head->call).text, NULL, &header,
                         sizeof header);
        }
        bytes_release(&heads);
        pacer_tick(rpc->pacer);
        rpc->handlers.tick(rpc->handlers.context);
        for (int pauses = 0; open && pauses < PAUSES_PER_KEEPALIVE; pauses++) {
            pause_briefly();
            end_overdue_calls(rpc);
        }
    }
    return NULL;
}

/* ---- Starting and stopping ---- */

bool rpc_start(rpc_transport *rpc, pacer *pacer, rpc_handlers handlers, error *error) {
    const nats_client *nats = pacer->nats;
    rpc->nats = nats;
    rpc->pacer = pacer;
    rpc->handlers = handlers;
    size_t shard = nats->options->shard;
    nats_listener *made = rpc->listeners;
    bool good = thread_start(&rpc->keepalive_thread, send_keepalives, rpc, error);
    for (size_t i = 0; good && i < RPC_THREADS; i++) good = thread_start(&rpc->threads[i], serve_calls, rpc, error);
    if (!good) return false;
    made[0] = (nats_listener){cluster_subject(nats, "answer.%016" PRIx64 ".*", nats->node), on_response, rpc};
    made[1] = (nats_listener){cluster_subject(nats, "node.%016" PRIx64, nats->node), on_request, rpc};
    made[2] = (nats_listener){cluster_subject(nats, "all.%zu", shard), on_discovery, rpc};
    made[3] = (nats_listener){cluster_subject(nats, "any.%zu", shard), on_discovery, rpc, "nodes"};
    for (size_t i = 0; i < RPC_SUBSCRIPTIONS; i++) nats_listen(nats, &made[i]);
    return true;
}

void rpc_stop(rpc_transport *rpc) {
    /* Calls that are on their way are still answered. */
    nats_stop_listening(rpc->nats, rpc->listeners, RPC_SUBSCRIPTIONS, SHARD_WAIT_MS);
    pthread_mutex_lock(&rpc->lock);
    rpc->closing = true;
    pthread_cond_broadcast(&rpc->queued);
    pthread_mutex_unlock(&rpc->lock);
    for (size_t i = 0; i < RPC_THREADS; i++) thread_join(&rpc->threads[i]);
    thread_join(&rpc->keepalive_thread);
}

void rpc_destroy(rpc_transport *rpc) {
    while (rpc->inbound_calls != NULL) remove_inbound(&rpc->inbound_calls);
    znear_free(rpc->outbound_by_id.buckets);
}
