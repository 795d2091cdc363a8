/* Making one connection to one NATS server, within a bounded time. */
#pragma once

#include <nats/nats.h>

#include "address.h"
#include "cluster/cluster.h"
#include "cluster/threads.h"

enum { MAX_NATS_SERVERS = 16 };

typedef struct nats_server {
    address address;
    char name[272]; /* HOST:PORT, for messages */
    bool uses_tls;
} nats_server;

typedef struct nats_servers {
    nats_server each[MAX_NATS_SERVERS];
    size_t count;
} nats_servers;

/* Reads --cluster. */
bool nats_servers_parse(const cluster_options *options, nats_servers *servers, error *error);

typedef struct dial_request {
    const cluster_options *options;
    const char *credentials_file;    /* may be NULL; read at each call, so that it can be replaced */
    natsConnectionHandler on_closed; /* may be NULL */
    void *context;
    const atomic_bool *cancelled;
} dial_request;

typedef enum dial_outcome {
    DIAL_CONNECTED,
    DIAL_UNANSWERED, /* the server is down, out of reach or stalled */
    DIAL_REFUSED,    /* by the server, or by this node's own settings */
} dial_outcome;

/* The connection is never made again by the library: any failure closes it. The error does not name the server, and has
 * `not_ready` if a retry may succeed though no setting has changed. */
dial_outcome nats_dial(const nats_server *server, const dial_request *request, natsConnection **made, error *error);

/* Whether the call succeeded. If not, the error says what could not be done, and has `not_ready`. */
bool check_nats(natsStatus status, const char *action, error *error);
