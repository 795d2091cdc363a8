#include "cluster/rpc/pacer.h"

#include <inttypes.h>

#include "cluster/rpc/wire.h"

enum {
    BUDGET_BYTES = 2 << 20,
    LEAST_WINDOW = 64 << 10, /* also that of a sender with no recent echo */
    MOST_WINDOW = 1 << 20,
    LEAST_PIECE = 16 << 10, /* less room than this is not worth a message */
    SMALL_BYTES = 4 << 10,  /* Such messages pass those that wait, ... */
    SMALL_ROOM = 64 << 10,  /* ... and may overrun the window by this much. */
    MESSAGE_OVERHEAD = 192, /* about what subjects and headers add */
};

/* A sender stops using its window before the receiver gives that share to others. */
static const int64_t KEEP_WINDOW = SECONDS(1), KEEP_SHARE = SECONDS(2), SILENCE = SECONDS(3), KEEP_PEER = SECONDS(10);

typedef struct waiter {
    TAILQ_ENTRY(waiter) in_line;
    pthread_cond_t may_go;
} waiter;

typedef struct paced_peer {
    id_entry by_node;
    LIST_ENTRY(paced_peer) in_pacer;
    int64_t used_at;

    /* As a receiver of ours. These count bytes, and each is at most the one before. */
    uint64_t reserved, published, marked, delivered;
    size_t window;
    int64_t echoed_at;
    TAILQ_HEAD(, waiter) waiters;
    bool overtaken; /* the latest large message did not wait, so the next turn is a waiter's */

    int64_t marked_at; /* as a sender to us: when its latest mark came, or 0 if it has no share */
} paced_peer;

static nats_name subject_of(const nats_client *nats, uint64_t receiver, uint64_t sender) {
    return cluster_subject(nats, "pace.%016" PRIx64 ".%016" PRIx64, receiver, sender);
}

/* A mark has a reply subject, and an echo has none. */
static void send_mark(const nats_client *nats, uint64_t node, uint64_t offset) {
    rpc_header header = rpc_pack(&znear__rpc__mark__descriptor, &(rpc_mark){.offset = offset}.base);
    nats_publish(nats, subject_of(nats, node, nats->node).text, subject_of(nats, nats->node, node).text, header.packed,
                 header.size);
}

/* ---- Under the lock ---- */

/* NULL if memory ran out. */
static paced_peer *use_peer(pacer *pacer, uint64_t node) {
    id_entry *found = id_table_find(&pacer->by_node, node);
    paced_peer *peer = found != NULL ? CONTAINER_OF(found, paced_peer, by_node) : calloc(1, sizeof *peer);
    if (peer == NULL) return NULL;
    peer->used_at = steady_us();
    if (found != NULL) return peer;
    peer->by_node.id = node;
    TAILQ_INIT(&peer->waiters);
    memory_priority before = memory_set_priority(MEMORY_VITAL);
    bool added = id_table_add(&pacer->by_node, &peer->by_node);
    memory_set_priority(before);
    if (!added) {
        free(peer);
        return NULL;
    }
    LIST_INSERT_HEAD(&pacer->peers, peer, in_pacer);
    return peer;
}

static void free_peer(pacer *pacer, paced_peer *peer) {
    id_table_remove(&pacer->by_node, &peer->by_node);
    LIST_REMOVE(peer, in_pacer);
    free(peer);
}

static size_t window_of(const paced_peer *peer) {
    return peer->used_at - peer->echoed_at < KEEP_WINDOW ? MAX(peer->window, LEAST_WINDOW) : LEAST_WINDOW;
}

/* Reserves from `least` to `most` bytes, or returns 0. Half a window at a time keeps the next half under way while a
 * mark returns. */
static size_t reserve(const pacer *pacer, paced_peer *peer, size_t least, size_t most) {
    size_t window = window_of(peer), under_way = peer->reserved - peer->delivered;
    size_t limit = most <= SMALL_BYTES ? window + SMALL_ROOM : window;
    size_t size = under_way < limit ? MIN(most, limit - under_way) : 0;
    size = MIN(size, MIN(MAX(window / 2, least), pacer->nats->piece_bytes));
    if (size < least) return 0;
    peer->reserved += size + MESSAGE_OVERHEAD;
    return size;
}

static size_t least_piece(const pacer *pacer, size_t left) {
    return MIN(left, MIN(LEAST_PIECE, pacer->nats->piece_bytes));
}

static void wake_first_waiter(const paced_peer *peer) {
    if (!TAILQ_EMPTY(&peer->waiters)) pthread_cond_signal(&TAILQ_FIRST(&peer->waiters)->may_go);
}

/* ---- Sending ---- */

static size_t try_reserve(pacer *pacer, uint64_t node, size_t least, size_t most) {
    pthread_mutex_lock(&pacer->lock);
    paced_peer *peer = use_peer(pacer, node);
    size_t size = 0;
    if (peer != NULL) {
        bool overtakes = most > SMALL_BYTES && !TAILQ_EMPTY(&peer->waiters);
        if (!overtakes || !peer->overtaken) size = reserve(pacer, peer, least, most);
        peer->overtaken |= overtakes && size > 0;
    }
    pthread_mutex_unlock(&pacer->lock);
    return size;
}

size_t pacer_try(pacer *pacer, uint64_t node, size_t left) {
    return try_reserve(pacer, node, least_piece(pacer, left), left);
}

bool pacer_try_whole(pacer *pacer, uint64_t node, size_t size) {
    return try_reserve(pacer, node, size, size) > 0;
}

static size_t wait_in_line(pacer *pacer, paced_peer *peer, size_t left) {
    waiter self = {.may_go = PTHREAD_COND_INITIALIZER};
    int64_t since = peer->used_at;
    size_t size = 0;
    TAILQ_INSERT_TAIL(&peer->waiters, &self, in_line);
    while (peer->used_at - MAX(since, peer->echoed_at) < SILENCE) {
        if (TAILQ_FIRST(&peer->waiters) == &self || left <= SMALL_BYTES)
            size = reserve(pacer, peer, least_piece(pacer, left), left);
        if (size > 0) break;
        wait_briefly(&self.may_go, &pacer->lock);
        peer->used_at = steady_us();
    }
    TAILQ_REMOVE(&peer->waiters, &self, in_line);
    if (left > SMALL_BYTES) peer->overtaken = false;
    wake_first_waiter(peer);
    return size;
}

size_t pacer_await(pacer *pacer, uint64_t node, size_t left) {
    pthread_mutex_lock(&pacer->lock);
    paced_peer *peer = use_peer(pacer, node);
    size_t size = peer != NULL ? wait_in_line(pacer, peer, left) : 0;
    pthread_mutex_unlock(&pacer->lock);
    return size;
}

void pacer_sent(pacer *pacer, uint64_t node, size_t size) {
    uint64_t mark = 0;
    pthread_mutex_lock(&pacer->lock);
    paced_peer *peer = use_peer(pacer, node);
    if (peer != NULL) {
        peer->published = MIN(peer->published + size + MESSAGE_OVERHEAD, peer->reserved);
        if (peer->published - peer->marked >= window_of(peer) / 4) mark = peer->marked = peer->published;
    }
    pthread_mutex_unlock(&pacer->lock);
    if (mark != 0) send_mark(pacer->nats, node, mark);
}

/* ---- Receiving ---- */

static void echo_mark(pacer *pacer, uint64_t node, rpc_mark mark) {
    const nats_client *nats = pacer->nats;
    pthread_mutex_lock(&pacer->lock);
    paced_peer *peer = use_peer(pacer, node);
    if (peer != NULL) {
        pacer->senders += peer->marked_at == 0;
        peer->marked_at = peer->used_at;
    }
    mark.window = MIN(BUDGET_BYTES / MAX(pacer->senders, 1), MOST_WINDOW);
    pthread_mutex_unlock(&pacer->lock);
    rpc_header header = rpc_pack(&znear__rpc__mark__descriptor, &mark.base);
    nats_publish(nats, subject_of(nats, node, nats->node).text, NULL, header.packed, header.size);
}

/* `echo` is NULL if NATS says that the node is gone, in which case it holds nothing for it. */
static void take_echo(pacer *pacer, uint64_t node, const rpc_mark *echo) {
    pthread_mutex_lock(&pacer->lock);
    id_entry *found = id_table_find(&pacer->by_node, node);
    if (found != NULL) {
        paced_peer *peer = CONTAINER_OF(found, paced_peer, by_node);
        peer->delivered = echo != NULL ? MAX(peer->delivered, MIN(echo->offset, peer->marked)) : peer->marked;
        peer->window = echo != NULL ? MIN(echo->window, MOST_WINDOW) : 0;
        peer->echoed_at = steady_us();
        wake_first_waiter(peer);
    }
    pthread_mutex_unlock(&pacer->lock);
    pacer->has_room(pacer->context);
}

static void on_message(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *pacer) {
    (void)connection;
    (void)unused;
    uint64_t node = strtoull(strrchr(natsMsg_GetSubject(message), '.') + 1, NULL, 16);
    bytes data = rpc_data_of(message);
    rpc_mark mark;
    if (natsMsg_IsNoResponders(message)) {
        take_echo(pacer, node, NULL);
    } else if (rpc_unpack(&znear__rpc__mark__descriptor, data.data, data.size, &mark.base)) {
        if (natsMsg_GetReply(message) != NULL)
            echo_mark(pacer, node, mark);
        else
            take_echo(pacer, node, &mark);
    }
    natsMsg_Destroy(message);
}

/* ---- Upkeep ---- */

typedef struct due_mark {
    uint64_t node, offset;
} due_mark;

void pacer_tick(pacer *pacer) {
    bytes due = {0};
    pthread_mutex_lock(&pacer->lock);
    int64_t now = steady_us();
    for (paced_peer *peer = LIST_FIRST(&pacer->peers), *next; peer != NULL; peer = next) {
        next = LIST_NEXT(peer, in_pacer);
        if (peer->marked_at != 0 && now - peer->marked_at > KEEP_SHARE) {
            peer->marked_at = 0;
            pacer->senders--;
        }
        if (now - peer->used_at > KEEP_PEER && TAILQ_EMPTY(&peer->waiters)) {
            free_peer(pacer, peer);
        } else if (peer->published > peer->delivered) {
            peer->marked = peer->published;
            bytes_append(&due, &(due_mark){peer->by_node.id, peer->marked}, sizeof(due_mark));
        }
    }
    pthread_mutex_unlock(&pacer->lock);
    const due_mark *marks = (const due_mark *)due.data;
    for (size_t i = 0; i < due.size / sizeof *marks; i++) send_mark(pacer->nats, marks[i].node, marks[i].offset);
    bytes_release(&due);
    pacer->has_room(pacer->context);
}

void pacer_start(pacer *pacer, const nats_client *nats, void (*has_room)(void *context), void *context) {
    pacer->nats = nats;
    pacer->has_room = has_room;
    pacer->context = context;
    pacer->listener = (nats_listener){cluster_subject(nats, "pace.%016" PRIx64 ".*", nats->node), on_message, pacer};
    nats_listen(nats, &pacer->listener);
}

void pacer_stop(pacer *pacer) {
    nats_stop_listening(pacer->nats, &pacer->listener, 1, 0);
}

void pacer_destroy(pacer *pacer) {
    for (paced_peer *peer = LIST_FIRST(&pacer->peers), *next; peer != NULL; peer = next) {
        next = LIST_NEXT(peer, in_pacer);
        free_peer(pacer, peer);
    }
    znear_free(pacer->by_node.buckets);
}
