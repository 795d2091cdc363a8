/* Flow control between nodes. NATS has none, and drops the connection of a node for which too much is waiting.
 *
 * A node has at most a window of bytes under way to each other node, whatever calls and links they belong to. Now and
 * then it sends a mark after them, which the other node echoes. NATS keeps the order of one sender's messages, so an
 * echo proves that all before the mark has arrived or been lost. The echo also sets the window: the receiver divides a
 * fixed budget among the nodes that have sent it marks lately. */
#pragma once

#include <sys/queue.h>

#include "cluster/id_table.h"
#include "cluster/nats/connection.h"

/* Starts as {0}. */
typedef struct pacer {
    const nats_client *nats;
    void (*has_room)(void *context); /* is called, with no lock held, when a refused pacer_try() may succeed */
    void *context;
    nats_listener listener;

    pthread_mutex_t lock; /* guards the members below, and every peer */
    id_table by_node;
    LIST_HEAD(, paced_peer) peers;
    size_t senders; /* the peers that share the budget */
} pacer;

/* Call pacer_stop() once nothing is being sent, and pacer_destroy() after nats_client_close(). Both accept a pacer that
 * was never started. */
void pacer_start(pacer *pacer, const nats_client *nats, void (*has_room)(void *context), void *context);
void pacer_stop(pacer *pacer);
void pacer_destroy(pacer *pacer);

/* Call it a few times a second. It makes up for lost marks and echoes. */
void pacer_tick(pacer *pacer);

/* These reserve room for the next message of a transfer that has `left` bytes to go, and return how many of those it
 * may carry. Unless that is 0, call pacer_sent() after publishing it, or after failing to. */
size_t pacer_await(pacer *pacer, uint64_t node, size_t left); /* 0 if the node has fallen silent */
size_t pacer_try(pacer *pacer, uint64_t node, size_t left);   /* 0 if there is no room now */

/* As pacer_try(), for a message that cannot be divided. */
bool pacer_try_whole(pacer *pacer, uint64_t node, size_t size);

void pacer_sent(pacer *pacer, uint64_t node, size_t size);
