/* The connection to NATS. */
#pragma once

#include <nats/nats.h>

#include "cluster/cluster.h"
#include "cluster/threads.h"

/* A subject, or the name or description of a stream. */
typedef struct nats_name {
    char text[160];
} nats_name;

/* Starts as {0}. */
typedef struct nats_client {
    const cluster_options *options;
    natsConnection *connection;
    jsCtx *jetstream;
    size_t piece_bytes; /* what one message carries beside its head; a multiple of 8 */
    uint64_t node;      /* the id of this process, drawn at random */
    uint64_t cluster;   /* the cluster's id, drawn by the node that made the streams; jetstream_open() sets it */
} nats_client;

/* Tries once. The error has `not_ready` if a retry may succeed. Call nats_client_close() whatever this returns. */
bool nats_client_connect(nats_client *nats, const cluster_options *options, error *error);

/* Once this returns, no callback runs. Every subscription must have been destroyed. */
void nats_client_close(nats_client *nats);

/* A subject under the cluster's name and number, so that nothing reaches another cluster that took the name. */
__attribute__((format(printf, 2, 3))) nats_name cluster_subject(const nats_client *nats, const char *format, ...);

/* Whether the call succeeded. If not, the error says what could not be done, and has `not_ready`. */
bool check_nats(natsStatus status, const char *action, error *error);

/* Replaces what `message` holds with the head and the piece of `body` from `offset` on. Returns the piece's size. */
size_t message_fill(const nats_client *nats, bytes *message, const void *head, size_t head_size, const bytes *body,
                    size_t offset);

/* Copies the head of a message, and points *rest at what follows. False if it is too short. */
bool message_open(const natsMsg *message, void *head, size_t head_size, bytes *rest);
