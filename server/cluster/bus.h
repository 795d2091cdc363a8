/* The connection to NATS. */
#pragma once

#include <nats/nats.h>

#include "cluster/cluster.h"
#include "cluster/sync.h"

typedef struct label {
    char text[160];
} label;

/* Starts as {0}. */
typedef struct bus {
    const cluster_options *options;
    natsConnection *connection;
    jsCtx *jetstream;
    size_t piece_bytes; /* what one message carries beside its head; a multiple of 8 */
    uint64_t node;      /* this process, drawn at random */
    uint64_t cluster;   /* drawn by the node that made the streams; streams_open() sets it */
} bus;

/* One attempt; the error has `not_ready` if another may do better. Call bus_close() whatever this returns. */
bool bus_connect(bus *bus, const cluster_options *options, error *error);

/* Once this returns, no callback runs. Every subscription must have been destroyed. */
void bus_close(bus *bus);

/* A subject under the cluster's name and number, so that nothing reaches another cluster that took the name. */
__attribute__((format(printf, 2, 3))) label bus_subject(const bus *bus, const char *format, ...);

/* Whether the call succeeded. If not, the error says what could not be done, and has `not_ready`. */
bool bus_did(natsStatus status, const char *action, error *error);

/* Replaces what `message` holds with the head and the piece of `body` from `offset` on. Returns the piece's size. */
size_t bus_cut_piece(const bus *bus, bytes *message, const void *head, size_t head_size, const bytes *body,
                     size_t offset);

/* Copies the head of a message, and points *rest at what follows. False if it is too short. */
bool message_open(const natsMsg *message, void *head, size_t head_size, bytes *rest);

uint64_t random_id(void);
