#include "cluster/rpc/transport.h"

#include <inttypes.h>
#include <stdio.h>

#include "cluster/rpc/wire.h"

enum { QUEUE_WAIT_MS = 100, SHARD_WAIT_MS = 500, MAX_CALL_BYTES = 1 << 30 };

static const int64_t KEEP_CHOICE = SECONDS(1), SEEK_FOR = SECONDS(2), SILENCE = SECONDS(3);

typedef enum inbound_state { INBOUND_ARRIVING, INBOUND_QUEUED, INBOUND_TAKEN } inbound_state;

typedef struct inbound_call {
    struct inbound_call *next;
    uint64_t caller, call;
    inbound_state state;
    int64_t last_heard;
    bytes request;
} inbound_call;

static bytes data_of(const natsMsg *message) {
    return (bytes){(uint8_t *)natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message)};
}

static bool open_fragment(const natsMsg *message, rpc_fragment *head, bytes *fragment) {
    return rpc_open(&znear__rpc__fragment__descriptor, data_of(message), &head->base, fragment);
}

static nats_name response_subject(const nats_client *nats, uint64_t caller, uint64_t call) {
    return cluster_subject(nats, "answer.%016" PRIx64 ".%" PRIu64, caller, call);
}

/* NATS notifies `bounce_to` if no one listens on the subject. Returns whether every fragment was published. */
static bool send_fragments(const nats_client *nats, const nats_name *subject, const nats_name *bounce_to,
                           rpc_fragment head, const bytes *body) {
    bytes message = {0};
    natsStatus status = NATS_OK;
    head.total = body->size;
    do {
        rpc_header header = rpc_pack(&znear__rpc__fragment__descriptor, &head.base);
        head.offset += message_fill(nats, &message, &header, sizeof header, body, head.offset);
        status = message.failed || body->failed ? NATS_NO_MEMORY
                 : bounce_to != NULL
                     ? natsConnection_PublishRequest(nats->connection, subject->text, bounce_to->text, message.data,
                                                     (int)message.size)
                     : natsConnection_Publish(nats->connection, subject->text, message.data, (int)message.size);
    } while (status == NATS_OK && head.offset < head.total);
    bytes_release(&message);
    return status == NATS_OK;
}

/* False if an earlier fragment was lost, the call is too large, or memory ran out. */
static bool add_fragment(bytes *body, const rpc_fragment *head, const bytes *fragment) {
    if (head->offset != body->size || head->total > MAX_CALL_BYTES) return false;
    bytes_append(body, fragment->data, fragment->size);
    return !body->failed;
}

/* ---- Discovery ---- */

/* A caller with another version is told that this node is not ready, so it never sends a call here. */
static void on_discovery(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)unused;
    const rpc_transport *rpc = context;
    bytes data = data_of(message);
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
    natsStatus status =
        natsConnection_Request(&message, nats->connection, cluster_subject(nats, "%s.%zu", whom, shard).text,
                               header.packed, header.size, wait_ms);
    *node = 0;
    if (status != NATS_OK) return status;
    bytes data = data_of(message);
    rpc_discovered response;
    if (rpc_unpack(&znear__rpc__discovered__descriptor, data.data, data.size, &response.base) &&
        response.version == RPC_VERSION)
        *node = response.node;
    else
        *met_other_version = true;
    natsMsg_Destroy(message);
    return status;
}

bool rpc_choose_node(rpc_transport *rpc, size_t shard, bool stale, uint64_t *node, error *error) {
    node_choice *shared = &rpc->choices[stale][shard];
    pthread_mutex_lock(&rpc->lock);
    node_choice choice = *shared;
    pthread_mutex_unlock(&rpc->lock);
    if ((*node = choice.node) != 0 && steady_us() - choice.chosen_at < KEEP_CHOICE) return true;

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
    *shared = choice;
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

static void on_response(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)connection;
    (void)unused;
    rpc_transport *rpc = context;
    uint64_t id = strtoull(strrchr(natsMsg_GetSubject(message), '.') + 1, NULL, 10);
    pthread_mutex_lock(&rpc->lock);
    outbound_call *found = rpc->outbound_calls;
    while (found != NULL && found->id != id) found = found->next;
    if (found != NULL && found->state == OUTBOUND_WAITING &&
        (found->state = take_response(found, message)) != OUTBOUND_WAITING)
        pthread_cond_signal(&found->ended);
    pthread_mutex_unlock(&rpc->lock);
    natsMsg_Destroy(message);
}

void rpc_send(rpc_transport *rpc, uint64_t node, const bytes *request, outbound_call *outbound, bytes *response) {
    const nats_client *nats = rpc->nats;
    nats_name subject = cluster_subject(nats, "node.%016" PRIx64, node);
    if (outbound == NULL) {
        send_fragments(nats, &subject, NULL, (rpc_fragment){.caller = nats->node}, request);
        return;
    }
    pthread_mutex_lock(&rpc->lock);
    uint64_t id = ++rpc->last_id;
    *outbound =
        (struct outbound_call){rpc->outbound_calls, id, .ended = PTHREAD_COND_INITIALIZER, .response = response};
    rpc->outbound_calls = outbound;
    pthread_mutex_unlock(&rpc->lock);
    nats_name bounce_to = response_subject(nats, nats->node, id);
    bool sent = send_fragments(nats, &subject, &bounce_to, (rpc_fragment){.caller = nats->node, .call = id}, request);
    pthread_mutex_lock(&rpc->lock);
    outbound->last_heard = steady_us();
    if (!sent && outbound->state == OUTBOUND_WAITING) outbound->state = OUTBOUND_LOST;
    pthread_mutex_unlock(&rpc->lock);
}

outbound_state rpc_await(rpc_transport *rpc, outbound_call *outbound, deadline deadline) {
    error unused;
    pthread_mutex_lock(&rpc->lock);
    while (outbound->state == OUTBOUND_WAITING && deadline_check(deadline, &unused)) {
        if (steady_us() - outbound->last_heard > SILENCE)
            outbound->state = OUTBOUND_LOST;
        else
            wait_briefly(&outbound->ended, &rpc->lock);
    }
    struct outbound_call **link = &rpc->outbound_calls;
    while (*link != outbound) link = &(*link)->next;
    *link = outbound->next;
    pthread_mutex_unlock(&rpc->lock);
    return outbound->state;
}

/* ---- Inbound calls ---- */

static void remove_inbound(inbound_call **link) {
    inbound_call *gone = *link;
    *link = gone->next;
    bytes_release(&gone->request);
    free(gone);
}

static void take_fragment(rpc_transport *rpc, const rpc_fragment *head, const bytes *fragment) {
    inbound_call **link = &rpc->inbound_calls;
    while (*link != NULL &&
           ((*link)->state != INBOUND_ARRIVING || (*link)->caller != head->caller || (*link)->call != head->call))
        link = &(*link)->next;
    if (*link == NULL && (*link = calloc(1, sizeof **link)) == NULL) return;
    inbound_call *inbound = *link;
    inbound->caller = head->caller;
    inbound->call = head->call;
    inbound->last_heard = steady_us();
    if (!add_fragment(&inbound->request, head, fragment)) {
        remove_inbound(link);
    } else if (inbound->request.size == head->total) {
        inbound->state = INBOUND_QUEUED;
        pthread_cond_signal(&rpc->queued);
    }
}

static void on_request(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)unused;
    rpc_transport *rpc = context;
    rpc_fragment head;
    bytes fragment;
    memory_set_priority(MEMORY_REQUEST);
    if (open_fragment(message, &head, &fragment)) {
        pthread_mutex_lock(&rpc->lock);
        take_fragment(rpc, &head, &fragment);
        pthread_mutex_unlock(&rpc->lock);
    } else if (natsMsg_GetReply(message) != NULL) {
        /* An empty response ends the call as OUTBOUND_UNREADABLE, so the caller need not wait for silence. */
        natsConnection_Publish(connection, natsMsg_GetReply(message), NULL, 0);
    }
    natsMsg_Destroy(message);
}

static void serve_call(rpc_transport *rpc, const inbound_call *inbound) {
    bytes response = {0};
    nats_name subject = response_subject(rpc->nats, inbound->caller, inbound->call);
    rpc->handlers.handle(rpc->handlers.context, inbound->request, &response);
    if (inbound->call != 0) send_fragments(rpc->nats, &subject, NULL, (rpc_fragment){0}, &response);
    bytes_release(&response);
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
            natsConnection_Publish(rpc->nats->connection, response_subject(rpc->nats, head->caller, head->call).text,
                                   &header, sizeof header);
        }
        bytes_release(&heads);
        rpc->handlers.tick(rpc->handlers.context);
        if (open) usleep(MILLISECONDS(250));
    }
    return NULL;
}

/* ---- Starting and stopping ---- */

bool rpc_start(rpc_transport *rpc, const nats_client *nats, rpc_handlers handlers, error *error) {
    rpc->nats = nats;
    rpc->handlers = handlers;
    size_t shard = nats->options->shard;
    natsSubscription **made = rpc->subscriptions;
    bool good = thread_start(&rpc->keepalive_thread, send_keepalives, rpc, error);
    for (size_t i = 0; good && i < RPC_THREADS; i++) good = thread_start(&rpc->threads[i], serve_calls, rpc, error);
    if (!good) return false;
    natsConnection *connection = nats->connection;
    natsStatus status = natsConnection_Subscribe(
        &made[0], connection, cluster_subject(nats, "answer.%016" PRIx64 ".*", nats->node).text, on_response, rpc);
    if (status == NATS_OK)
        status = natsConnection_Subscribe(&made[1], connection,
                                          cluster_subject(nats, "node.%016" PRIx64, nats->node).text, on_request, rpc);
    if (status == NATS_OK)
        status = natsConnection_Subscribe(&made[2], connection, cluster_subject(nats, "all.%zu", shard).text,
                                          on_discovery, rpc);
    if (status == NATS_OK)
        status = natsConnection_QueueSubscribe(&made[3], connection, cluster_subject(nats, "any.%zu", shard).text,
                                               "nodes", on_discovery, rpc);
    for (size_t i = 0; status == NATS_OK && i < 2; i++) status = natsSubscription_SetPendingLimits(made[i], -1, -1);
    return check_nats(status, "subscribe", error);
}

void rpc_stop(rpc_transport *rpc) {
    for (size_t i = 0; i < RPC_SUBSCRIPTIONS; i++) /* Calls that are on their way are still answered. */
        if (rpc->subscriptions[i] != NULL) natsSubscription_DrainTimeout(rpc->subscriptions[i], SHARD_WAIT_MS);
    for (size_t i = 0; i < RPC_SUBSCRIPTIONS; i++) {
        if (rpc->subscriptions[i] != NULL)
            natsSubscription_WaitForDrainCompletion(rpc->subscriptions[i], SHARD_WAIT_MS);
        natsSubscription_Destroy(rpc->subscriptions[i]);
    }
    pthread_mutex_lock(&rpc->lock);
    rpc->closing = true;
    pthread_cond_broadcast(&rpc->queued);
    pthread_mutex_unlock(&rpc->lock);
    for (size_t i = 0; i < RPC_THREADS; i++) thread_join(&rpc->threads[i]);
    thread_join(&rpc->keepalive_thread);
}

void rpc_destroy(rpc_transport *rpc) {
    while (rpc->inbound_calls != NULL) remove_inbound(&rpc->inbound_calls);
}
