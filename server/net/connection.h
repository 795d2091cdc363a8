/* A connection: a socket, and the session that it streams. All of this runs on its worker's thread. */
#pragma once

#include "net/offload.h"
#include "net/protocol.h"
#include "net/worker.h"

/* Stands in for the socket of a connection whose client is reached through something else: the HTTP library's socket,
 * or one of the many calls on a gRPC connection. Its owner gives it requests, and takes the replies from `wire`. The
 * callbacks must not advance the connection. */
typedef struct relay {
    const protocol *protocol;
    const reply_format *format;
    size_t state_size; /* of the sink's state, which the connection keeps since it may outlive the owner; may be 0 */
    struct connection *parent; /* the client's own, on the same worker; may be NULL */

    void (*replied)(struct relay *relay); /* `wire` has whole replies, until connection_relayed() */
    void (*resumed)(struct relay *relay); /* it is `reading` again; may be NULL if its protocol reads no bytes */

    /* The connection may no longer be used afterwards. `cause` is NULL unless the server cut it off. */
    void (*closed)(struct relay *relay, const error *cause);
} relay;

typedef struct connection {
    uv_tcp_t socket; /* never opened if there is a relay */
    worker *worker;
    relay *relay; /* not to be followed once the connection is closing */
    TAILQ_ENTRY(connection) in_all, in_ready, in_woken, in_parent;
    SSL *tls;
    session session;
    const protocol *protocol;
    bytes *input; /* the reader's */

    bytes wire; /* what libuv is writing; fixed until it is done */
    uv_write_t write;
    size_t unwritten;      /* bytes of `wire` still queued at the latest tick */
    int64_t last_progress; /* when `unwritten` last changed */

    /* Relayed connections close with their parent, have one share of memory between them, and are freed before it. */
    struct connection *parent;
    connection_list children;
    size_t child_count, child_bytes;

    offload offload;
    job_list finished; /* writes that came back while the session was offloaded */
    size_t footprint;  /* as counted in the network's client_bytes */
    int64_t linger_until;

    bool scheduled, reading, writing;
    bool offloaded; /* another thread has the session */
    bool tick_due;  /* it was offloaded at the latest tick */
    bool input_ended;
    bool probed; /* the protocol's probe_byte has been sent */
    bool closing, closed;
    bool woken; /* it is on the worker's list of those; under the worker's lock */

    max_align_t reader[]; /* the protocol's */
} connection;

static inline connection *connection_of(session *session) {
    return (connection *)((char *)session - offsetof(connection, session));
}

/* Takes over the socket, whatever happens. */
void connection_open(worker *worker, int socket, const protocol *protocol);

/* NULL if memory ran out. The front end's socket is what counts among the network's connections. */
connection *connection_open_relayed(worker *worker, relay *relay);

/* A relay's input, while the connection is `reading`. It is taken on the loop's next turn. */
void connection_receive(connection *connection, const void *data, size_t size);

/* What was in `wire` has been sent. The connection goes on when it is next advanced. */
void connection_relayed(connection *connection);

/* At once, dropping what is unsent. */
void connection_close(connection *connection);

/* Does what can be done: runs the session, sends, and reads or stops reading. */
void connection_advance(connection *connection);

void connection_finish_write(connection *connection, job *job);

/* Enforces the limits on time, and the order to stop. */
void connection_tick(connection *connection, int64_t now);
