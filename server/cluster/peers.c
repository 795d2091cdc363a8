#include "cluster/peers.h"

#include <inttypes.h>
#include <stdio.h>

enum { QUEUE_WAIT_MS = 100, SHARD_WAIT_MS = 500, MAX_CALL_BYTES = 1 << 30 };

static const int64_t KEEP_CHOICE = SECONDS(1), SEEK_FOR = SECONDS(2), SILENCE = SECONDS(3);

/* With a total of 0 it only says that the call is still being worked on. */
typedef struct slice_head {
    uint64_t caller, call; /* the call is 0 if it wants no answer */
    uint64_t offset, total;
} slice_head;

typedef enum visit_state { VISIT_ARRIVING, VISIT_QUEUED, VISIT_TAKEN } visit_state;

typedef struct visit {
    struct visit *next;
    uint64_t caller, call;
    visit_state state;
    int64_t last_heard;
    bytes question;
} visit;

static label answer_subject(const bus *bus, uint64_t caller, uint64_t call) {
    return bus_subject(bus, "answer.%016" PRIx64 ".%" PRIu64, caller, call);
}

/* `bounce_to` hears from NATS if no one listens on the subject. Returns whether every slice was handed over. */
static bool send_slices(const bus *bus, const label *subject, const label *bounce_to, slice_head head,
                        const bytes *body) {
    bytes message = {0};
    natsStatus status = NATS_OK;
    head.total = body->size;
    do {
        head.offset += bus_cut_piece(bus, &message, &head, sizeof head, body, head.offset);
        status = message.failed || body->failed ? NATS_NO_MEMORY
                 : bounce_to != NULL
                     ? natsConnection_PublishRequest(bus->connection, subject->text, bounce_to->text, message.data,
                                                     (int)message.size)
                     : natsConnection_Publish(bus->connection, subject->text, message.data, (int)message.size);
    } while (status == NATS_OK && head.offset < head.total);
    bytes_release(&message);
    return status == NATS_OK;
}

/* False if a slice before this one was lost. */
static bool add_slice(bytes *body, const slice_head *head, const bytes *slice) {
    if (head->offset != body->size || head->total > MAX_CALL_BYTES) return false;
    bytes_append(body, slice->data, slice->size);
    return !body->failed;
}

/* ---- Choosing ---- */

static void on_roll_call(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)unused;
    const peers *peers = context;
    bool stale = natsMsg_GetDataLength(message) > 0, to_all = strstr(natsMsg_GetSubject(message), ".all.") != NULL;
    uint64_t node = peers->service.is_ready(peers->service.context, stale) ? peers->bus->node : 0;
    if (natsMsg_GetReply(message) != NULL && (node != 0 || !to_all))
        natsConnection_Publish(connection, natsMsg_GetReply(message), &node, sizeof node);
    natsMsg_Destroy(message);
}

static natsStatus call_roll(const bus *bus, const char *whom, size_t shard, bool stale, int wait_ms, uint64_t *node) {
    natsMsg *message = NULL;
    bytes rest;
    natsStatus status = natsConnection_Request(&message, bus->connection, bus_subject(bus, "%s.%zu", whom, shard).text,
                                               "s", stale, wait_ms);
    if (status != NATS_OK || !message_open(message, node, sizeof *node, &rest)) *node = 0;
    natsMsg_Destroy(message);
    return status;
}

bool peers_choose(peers *peers, size_t shard, bool stale, uint64_t *node, error *error) {
    peer_choice *shared = &peers->choices[stale][shard];
    pthread_mutex_lock(&peers->lock);
    peer_choice choice = *shared;
    pthread_mutex_unlock(&peers->lock);
    if ((*node = choice.node) != 0 && steady_us() - choice.chosen_at < KEEP_CHOICE) return true;

    /* Nodes that are changing servers vanish for a moment, so a shard is sought for a while, but only once. */
    natsStatus status;
    for (int64_t since = choice.failing_since != 0 ? choice.failing_since : steady_us();; pause_briefly()) {
        status = call_roll(peers->bus, "any", shard, stale, QUEUE_WAIT_MS, node);
        /* The group's pick may be unready, or cut off without NATS knowing yet. */
        if (*node == 0) status = call_roll(peers->bus, "all", shard, stale, SHARD_WAIT_MS, node);
        choice = (peer_choice){*node, steady_us(), *node != 0 ? 0 : since};
        if (*node != 0 || steady_us() - since > SEEK_FOR) break;
    }
    pthread_mutex_lock(&peers->lock);
    *shared = choice;
    pthread_mutex_unlock(&peers->lock);
    if (status == NATS_NO_RESPONDERS) return FAIL(error, UNAVAILABLE, "shard %zu has no live node", shard);
    return *node != 0 || FAIL_FOR_NOW(error, "no node of shard %zu is ready and within reach", shard);
}

void peers_forget(peers *peers, size_t shard) {
    pthread_mutex_lock(&peers->lock);
    peers->choices[false][shard].node = peers->choices[true][shard].node = 0;
    pthread_mutex_unlock(&peers->lock);
}

/* ---- Calling ---- */

static exchange_state take_answer(exchange *exchange, natsMsg *message) {
    slice_head head;
    bytes slice;
    if (natsMsg_IsNoResponders(message)) return EXCHANGE_UNDELIVERED;
    if (!message_open(message, &head, sizeof head, &slice)) return EXCHANGE_LOST;
    exchange->last_heard = steady_us();
    if (head.total == 0) return EXCHANGE_WAITING;
    if (!add_slice(exchange->answer, &head, &slice)) return EXCHANGE_LOST;
    return exchange->answer->size == head.total ? EXCHANGE_ANSWERED : EXCHANGE_WAITING;
}

static void on_answer(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)connection;
    (void)unused;
    peers *peers = context;
    uint64_t id = strtoull(strrchr(natsMsg_GetSubject(message), '.') + 1, NULL, 10);
    pthread_mutex_lock(&peers->lock);
    exchange *found = peers->exchanges;
    while (found != NULL && found->id != id) found = found->next;
    if (found != NULL && found->state == EXCHANGE_WAITING &&
        (found->state = take_answer(found, message)) != EXCHANGE_WAITING)
        pthread_cond_signal(&found->ended);
    pthread_mutex_unlock(&peers->lock);
    natsMsg_Destroy(message);
}

void peers_send(peers *peers, uint64_t node, const bytes *question, exchange *exchange, bytes *answer) {
    const bus *bus = peers->bus;
    label subject = bus_subject(bus, "node.%016" PRIx64, node);
    if (exchange == NULL) {
        send_slices(bus, &subject, NULL, (slice_head){bus->node}, question);
        return;
    }
    pthread_mutex_lock(&peers->lock);
    uint64_t id = ++peers->last_id;
    *exchange = (struct exchange){peers->exchanges, id, .ended = PTHREAD_COND_INITIALIZER, .answer = answer};
    peers->exchanges = exchange;
    pthread_mutex_unlock(&peers->lock);
    label bounce_to = answer_subject(bus, bus->node, id);
    bool sent = send_slices(bus, &subject, &bounce_to, (slice_head){bus->node, id}, question);
    pthread_mutex_lock(&peers->lock);
    exchange->last_heard = steady_us();
    if (!sent && exchange->state == EXCHANGE_WAITING) exchange->state = EXCHANGE_LOST;
    pthread_mutex_unlock(&peers->lock);
}

exchange_state peers_await(peers *peers, exchange *exchange, patience patience) {
    error unused;
    pthread_mutex_lock(&peers->lock);
    while (exchange->state == EXCHANGE_WAITING && patience_lasts(patience, &unused)) {
        if (steady_us() - exchange->last_heard > SILENCE)
            exchange->state = EXCHANGE_LOST;
        else
            wait_briefly(&exchange->ended, &peers->lock);
    }
    struct exchange **link = &peers->exchanges;
    while (*link != exchange) link = &(*link)->next;
    *link = exchange->next;
    pthread_mutex_unlock(&peers->lock);
    return exchange->state;
}

/* ---- Being called ---- */

static void remove_visit(visit **link) {
    visit *gone = *link;
    *link = gone->next;
    bytes_release(&gone->question);
    free(gone);
}

static void take_slice(peers *peers, const slice_head *head, const bytes *slice) {
    visit **link = &peers->visits;
    while (*link != NULL &&
           ((*link)->state != VISIT_ARRIVING || (*link)->caller != head->caller || (*link)->call != head->call))
        link = &(*link)->next;
    if (*link == NULL && (*link = calloc(1, sizeof **link)) == NULL) return;
    visit *visit = *link;
    visit->caller = head->caller;
    visit->call = head->call;
    visit->last_heard = steady_us();
    if (!add_slice(&visit->question, head, slice)) {
        remove_visit(link);
    } else if (visit->question.size == head->total) {
        visit->state = VISIT_QUEUED;
        pthread_cond_signal(&peers->asked);
    }
}

static void on_question(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)connection;
    (void)unused;
    peers *peers = context;
    slice_head head;
    bytes slice;
    pthread_mutex_lock(&peers->lock);
    if (message_open(message, &head, sizeof head, &slice)) take_slice(peers, &head, &slice);
    pthread_mutex_unlock(&peers->lock);
    natsMsg_Destroy(message);
}

static void answer_visit(peers *peers, const visit *visit) {
    bytes answer = {0};
    label subject = answer_subject(peers->bus, visit->caller, visit->call);
    peers->service.answer(peers->service.context, visit->question, &answer);
    if (visit->call != 0) send_slices(peers->bus, &subject, NULL, (slice_head){0}, &answer);
    bytes_release(&answer);
}

static void *answer_visits(void *context) {
    peers *peers = context;
    pthread_mutex_lock(&peers->lock);
    for (;;) {
        visit *next = peers->visits;
        while (next != NULL && next->state != VISIT_QUEUED) next = next->next;
        if (next == NULL && peers->closing) break;
        if (next == NULL) {
            pthread_cond_wait(&peers->asked, &peers->lock);
            continue;
        }
        next->state = VISIT_TAKEN;
        pthread_mutex_unlock(&peers->lock);
        answer_visit(peers, next);
        pthread_mutex_lock(&peers->lock);
        visit **link = &peers->visits;
        while (*link != next) link = &(*link)->next;
        remove_visit(link);
    }
    pthread_mutex_unlock(&peers->lock);
    return NULL;
}

/* Lists the calls under way as slice heads, and forgets those whose remaining slices were lost. False when closing. */
static bool list_visits(peers *peers, bytes *heads) {
    pthread_mutex_lock(&peers->lock);
    for (visit **link = &peers->visits; *link != NULL;) {
        const visit *each = *link;
        if (each->state == VISIT_ARRIVING && steady_us() - each->last_heard > SILENCE) {
            remove_visit(link);
            continue;
        }
        if (each->call != 0) bytes_append(heads, &(slice_head){each->caller, each->call}, sizeof(slice_head));
        link = &(*link)->next;
    }
    bool open = !peers->closing;
    pthread_mutex_unlock(&peers->lock);
    return open;
}

static void *reassure_callers(void *context) {
    peers *peers = context;
    for (bool open = true; open;) {
        bytes heads = {0};
        open = list_visits(peers, &heads);
        for (size_t i = 0; i < heads.size / sizeof(slice_head); i++) {
            const slice_head *head = (const slice_head *)heads.data + i;
            natsConnection_Publish(peers->bus->connection, answer_subject(peers->bus, head->caller, head->call).text,
                                   head, sizeof *head);
        }
        bytes_release(&heads);
        peers->service.review(peers->service.context);
        if (open) usleep(MILLISECONDS(250));
    }
    return NULL;
}

/* ---- Life ---- */

bool peers_start(peers *peers, const bus *bus, peer_service service, error *error) {
    peers->bus = bus;
    peers->service = service;
    size_t shard = bus->options->shard;
    natsSubscription **made = peers->subscriptions;
    bool good = thread_start(&peers->herald, reassure_callers, peers, error);
    for (size_t i = 0; good && i < PEER_THREADS; i++)
        good = thread_start(&peers->threads[i], answer_visits, peers, error);
    if (!good) return false;
    natsConnection *connection = bus->connection;
    natsStatus status = natsConnection_Subscribe(
        &made[0], connection, bus_subject(bus, "answer.%016" PRIx64 ".*", bus->node).text, on_answer, peers);
    if (status == NATS_OK)
        status = natsConnection_Subscribe(&made[1], connection, bus_subject(bus, "node.%016" PRIx64, bus->node).text,
                                          on_question, peers);
    if (status == NATS_OK)
        status = natsConnection_Subscribe(&made[2], connection, bus_subject(bus, "all.%zu", shard).text, on_roll_call,
                                          peers);
    if (status == NATS_OK)
        status = natsConnection_QueueSubscribe(&made[3], connection, bus_subject(bus, "any.%zu", shard).text, "nodes",
                                               on_roll_call, peers);
    for (size_t i = 0; status == NATS_OK && i < 2; i++) status = natsSubscription_SetPendingLimits(made[i], -1, -1);
    return bus_did(status, "subscribe", error);
}

void peers_stop(peers *peers) {
    for (size_t i = 0; i < PEER_SUBSCRIPTIONS; i++) /* Calls that are on their way are still answered. */
        if (peers->subscriptions[i] != NULL) natsSubscription_DrainTimeout(peers->subscriptions[i], SHARD_WAIT_MS);
    for (size_t i = 0; i < PEER_SUBSCRIPTIONS; i++) {
        if (peers->subscriptions[i] != NULL)
            natsSubscription_WaitForDrainCompletion(peers->subscriptions[i], SHARD_WAIT_MS);
        natsSubscription_Destroy(peers->subscriptions[i]);
    }
    pthread_mutex_lock(&peers->lock);
    peers->closing = true;
    pthread_cond_broadcast(&peers->asked);
    pthread_mutex_unlock(&peers->lock);
    for (size_t i = 0; i < PEER_THREADS; i++) thread_join(&peers->threads[i]);
    thread_join(&peers->herald);
}

void peers_destroy(peers *peers) {
    while (peers->visits != NULL) remove_visit(&peers->visits);
}
