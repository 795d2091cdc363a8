/* The connection to NATS, which is made again whenever it is lost. Nothing is buffered meanwhile: calls fail at once.
 */
#pragma once

#include "cluster/nats/dial.h"

/* A subject, or the name or description of a stream. */
typedef struct nats_name {
    char text[160];
} nats_name;

/* Starts as {0}. */
typedef struct nats_client {
    const cluster_options *options;
    struct nats_keeper *keeper;
    size_t piece_bytes; /* what one message carries beside its head; a multiple of 8 */
    uint64_t node;      /* the id of this process, drawn at random */
    uint64_t cluster;   /* the cluster's id, drawn by the node that made the streams; jetstream_open() sets it */
} nats_client;

/* Tries each server once, unless it has succeeded before. The error has `not_ready` if a retry may succeed. Call
 * nats_client_close() whatever this returns. */
bool nats_client_connect(nats_client *nats, const cluster_options *options, error *error);

/* Once this returns, no callback runs. Every listener must have been stopped. */
void nats_client_close(nats_client *nats);

/* A subject under the cluster's name and number, so that nothing reaches another cluster that took the name. */
__attribute__((format(printf, 2, 3))) nats_name cluster_subject(const nats_client *nats, const char *format, ...);

/* If it is not, the error says why. */
bool nats_client_is_connected(const nats_client *nats, error *error);

/* Failing while NATS refuses this node. Once that has lasted --cluster-timeout it has failed, and has sent the process
 * SIGTERM. */
backend_health nats_client_health(const nats_client *nats, error *error);

/* One connection, from its making to its loss. */
typedef struct nats_session {
    natsConnection *connection;
    jsCtx *jetstream;
    const nats_server *server;
    uint64_t number; /* counts them, from 1 */
    atomic_size_t holders;
} nats_session;

/* The latest session, which may have been lost. Hold it for a call or a few, and not for good. */
nats_session *nats_hold(const nats_client *nats);
void nats_release(nats_session *session);

/* `reply` may be NULL. */
natsStatus nats_publish(const nats_client *nats, const char *subject, const char *reply, const void *data, size_t size);
natsStatus nats_request(const nats_client *nats, const char *subject, const void *data, size_t size, int wait_ms,
                        natsMsg **response);

/* In place of natsSubscription_Destroy(), which in nats.c 3.4 may free a subscription just as the connection's reader
 * is handing it a message. Both accept NULL. The first is for a subscription of any session. */
void nats_unsubscribe(const nats_client *nats, natsSubscription *subscription);
void nats_unsubscribe_from(natsConnection *connection, natsSubscription *subscription);

/* A subscription that every session has. Starts as {subject, handle, context, queue}. */
typedef struct nats_listener {
    nats_name subject;
    natsMsgHandler handle; /* may run on two threads at once, while one session gives way to the next */
    void *context;
    const char *queue; /* its queue group, or NULL */
    natsSubscription *subscription;
    struct nats_listener *next;
} nats_listener;

/* The listener must stay where it is until nats_stop_listening(). */
void nats_listen(const nats_client *nats, nats_listener *listener);

/* Messages that are on their way are still handled for up to `drain_ms`. Accepts listeners that are all zeros. */
void nats_stop_listening(const nats_client *nats, nats_listener *listeners, size_t count, int drain_ms);

/* Replaces what `message` holds with the head and the piece of `body` from `offset` on. Returns the piece's size. */
size_t message_fill(const nats_client *nats, bytes *message, const void *head, size_t head_size, const bytes *body,
                    size_t offset);

/* Copies the head of a message, and points *rest at what follows. False if it is too short. */
bool message_open(const natsMsg *message, void *head, size_t head_size, bytes *rest);
