/* A worker: one thread, one event loop, and the connections dealt to it. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

#include "net/protocol.h"
#include "net/tls_context.h"

/* What all workers share. */
typedef struct network {
    service service;
    tls_context *tls; /* NULL for plain TCP */
    atomic_size_t connections;
    atomic_size_t client_bytes; /* the memory that all connections hold */
} network;

/* Changes what one client is counted for to `size`. Returns false if the server is short of memory for clients, and
 * this one is growing past its share. `elsewhere` is what else the same client is counted for. */
static inline bool network_count_memory(network *network, size_t *counted, size_t size, size_t elsewhere) {
    size_t before = *counted;
    if (size == before) return true;
    *counted = size;
    size_t total = atomic_fetch_add(&network->client_bytes, size - before) + size - before;
    if (total <= network->service.limits.client_memory || size < before) return true;
    size_t budget = service_client_memory(&network->service);
    return total <= budget || size + elsewhere <= budget / network->connections;
}

typedef TAILQ_HEAD(connection_list, connection) connection_list;

enum { READ_BUFFER_BYTES = 256 << 10 };

/* Speaks another protocol on a worker's sockets, and passes the requests on through relayed connections. */
typedef struct frontend {
    void (*adopt)(struct frontend *frontend, int socket); /* as connection_open() */
    void (*tick)(struct frontend *frontend);              /* after the connections' ticks */
    bool gone; /* it has seen the order to stop, and closed its handles; it then calls worker_close_if_empty() */
} frontend;

typedef struct worker {
    network *network;
    frontend *frontend; /* set before worker_start(); NULL if its sockets come with a protocol */
    pthread_t thread;
    uv_loop_t loop;
    uv_async_t wakeup;
    uv_idle_t turns;
    uv_timer_t tick;
    uv_prepare_t before_waiting;
    job_list outbox;       /* the writes of this turn of the loop, which are logged better together */
    size_t jobs_in_flight; /* submitted, and not yet back */
    connection_list connections;
    connection_list ready; /* those with work left */
    workspace workspace;
    int64_t stop_by; /* by steady_us(); 0 until it is told to stop */
    bool closed;

    pthread_mutex_t lock; /* guards the next four members, which other threads set */
    job_list finished;
    connection_list woken;
    bytes sockets;
    bool told_to_stop;

    char read_buffer[READ_BUFFER_BYTES];
} worker;

/* Makes the loop, for the caller to run. */
bool worker_init(worker *worker, network *network, error *error);

/* Makes the loop, and runs it on a thread of its own. */
bool worker_start(worker *worker, network *network, error *error);

/* These are for other threads. The first leads to worker_schedule(). */
void worker_wake(void *woken_connection);
void worker_adopt(worker *worker, int socket, const protocol *protocol);
void worker_deliver(void *mailbox, job *first, job *last);

/* Answers the writes under way, tells each client, and ends the thread. */
void worker_stop(worker *worker);
void worker_join(worker *worker);

/* For connections: asks for connection_advance() on the loop's next turn. */
void worker_schedule(worker *worker, struct connection *connection);

/* For connections: takes back any worker_wake(), once no more can come. */
void worker_forget(worker *worker, struct connection *connection);

/* For connections: applies the outbox's writes at once, if that needs no waiting. */
void worker_apply_writes(worker *worker);

/* For connections: one is gone, which may be what a stopping worker was waiting for. */
void worker_close_if_empty(worker *worker);
