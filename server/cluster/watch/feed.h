/* Feeds: this node's shard's part of the watches of one gateway; see gateway.h.
 *
 * A feed is a session whose client is a link. It takes the orders of rpc.proto, and sends replies as it would to any
 * client, under the same limits. It ends when its link breaks. A few threads run all the feeds, each for a turn. */
#pragma once

#include "api/session.h"
#include "cluster/rpc/link.h"

enum { FEED_THREADS = 4 };

/* Starts as {0}. */
typedef struct feeds {
    struct node *node;
    service service;
    tokens no_tokens; /* the gateway has checked its client's */
    thread threads[FEED_THREADS];
    atomic_size_t bytes; /* of all the feeds, which share one --client-memory */

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t has_ready;
    bool closing;
    LIST_HEAD(, feed) all;
    STAILQ_HEAD(, feed) ready;
} feeds;

/* Call feeds_stop() whatever this returns. */
bool feeds_start(feeds *feeds, struct node *node, error *error);
void feeds_stop(feeds *feeds);

link_acceptor feeds_accept;

/* Has every feed enforce its limits. Call it a few times a second. */
void feeds_tick(feeds *feeds);

/* Runs the feeds that wait for a zone mirror. */
void feeds_wake_parked(feeds *feeds);
