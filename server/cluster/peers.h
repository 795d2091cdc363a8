/* Calls between nodes, of any size, over plain NATS messages.
 *
 * A caller finds a ready node of a shard through the shard's queue group, and then talks to that node directly, so that
 * it knows whom it is waiting for. A node that is at work on a call says so four times a second. Nothing here repeats a
 * call. */
#pragma once

#include "cluster/bus.h"

enum { PEER_THREADS = 32, PEER_SUBSCRIPTIONS = 4 };

typedef enum exchange_state {
    EXCHANGE_WAITING,
    EXCHANGE_ANSWERED,
    EXCHANGE_UNDELIVERED, /* the node certainly did not get it */
    EXCHANGE_LOST,
} exchange_state;

typedef struct exchange {
    struct exchange *next;
    uint64_t id;
    exchange_state state;
    int64_t last_heard;
    pthread_cond_t ended;
    bytes *answer;
} exchange;

/* What a node does for others. The calls come from many threads. */
typedef struct peer_service {
    void *context;
    bool (*is_ready)(void *context, bool stale);
    void (*answer)(void *context, bytes question, bytes *answer);
    void (*review)(void *context); /* a few times a second */
} peer_service;

typedef struct peer_choice {
    uint64_t node;
    int64_t chosen_at, failing_since;
} peer_choice;

/* Starts as {0}. */
typedef struct peers {
    const bus *bus;
    peer_service service;
    natsSubscription *subscriptions[PEER_SUBSCRIPTIONS];
    thread threads[PEER_THREADS], herald;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t asked;
    bool closing;
    uint64_t last_id;
    exchange *exchanges;
    struct visit *visits;               /* calls from others, oldest first */
    peer_choice choices[2][MAX_SHARDS]; /* for fresh data, and for stale */
} peers;

/* Call peers_stop() whatever this returns, and peers_destroy() after bus_close(). */
bool peers_start(peers *peers, const bus *bus, peer_service service, error *error);
void peers_stop(peers *peers);
void peers_destroy(peers *peers);

/* A node of the shard that was ready within the last second. */
bool peers_choose(peers *peers, size_t shard, bool stale, uint64_t *node, error *error);

/* Makes the next choice afresh. */
void peers_forget(peers *peers, size_t shard);

/* Call peers_await() afterwards. Without an exchange, no answer is sent. */
void peers_send(peers *peers, uint64_t node, const bytes *question, exchange *exchange, bytes *answer);

/* EXCHANGE_WAITING if patience ran out. */
exchange_state peers_await(peers *peers, exchange *exchange, patience patience);
