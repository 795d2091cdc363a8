#include "net/worker.h"

#include <unistd.h>

#include "api/request_batch.h"
#include "base/memory.h"
#include "net/connection.h"

enum { TICK_MS = 250, STOP_GRACE_US = 2000000 };

typedef struct accepted {
    int socket;
    const protocol *protocol;
} accepted;

/* Pools the connections that speak the same protocol as the first that can. */
static void pool_queries(worker *worker) {
    void *readers[BATCH_QUERIES];
    const protocol *spoken = NULL;
    size_t count = 0;
    for (connection *each = TAILQ_FIRST(&worker->ready); each != NULL && count < BATCH_QUERIES;
         each = TAILQ_NEXT(each, in_ready)) {
        if (each->offloaded || each->closing || each->protocol->pool_queries == NULL) continue;
        if (spoken == NULL) spoken = each->protocol;
        if (each->protocol == spoken) readers[count++] = each->reader;
    }
    if (count > 1 && worker->stop_by == 0) spoken->pool_queries(readers, count, &worker->workspace);
}

static void take_turns(uv_idle_t *turns) {
    worker *worker = turns->loop->data;
    pool_queries(worker);
    /* Each gets one turn; those that ask again wait until the sockets have been polled. */
    connection *last = TAILQ_LAST(&worker->ready, connection_list);
    for (connection *next = NULL; next != last;) {
        next = TAILQ_FIRST(&worker->ready);
        TAILQ_REMOVE(&worker->ready, next, in_ready);
        next->scheduled = false;
        connection_advance(next);
    }
    if (TAILQ_EMPTY(&worker->ready)) uv_idle_stop(turns);
}

void worker_apply_writes(worker *worker) {
    if (worker->outbox.first == NULL || worker->jobs_in_flight > 0) return;
    job_list applied = database_try_apply(worker->network->service.database, &worker->outbox);
    for (job *job; (job = job_list_pop(&applied)) != NULL;) connection_finish_write(job->sender, job);
}

static void submit_writes(uv_prepare_t *handle) {
    worker *worker = handle->loop->data;
    worker_apply_writes(worker);
    if (worker->outbox.first == NULL) return;
    for (const job *job = worker->outbox.first; job != NULL; job = job->next) worker->jobs_in_flight++;
    database_submit(worker->network->service.database, job_list_take(&worker->outbox));
}

void worker_schedule(worker *worker, connection *connection) {
    if (connection->scheduled) return;
    connection->scheduled = true;
    TAILQ_INSERT_TAIL(&worker->ready, connection, in_ready);
    uv_idle_start(&worker->turns, take_turns);
}

void worker_close_if_empty(worker *worker) {
    if (worker->stop_by == 0 || !TAILQ_EMPTY(&worker->connections) || worker->closed) return;
    if (worker->frontend != NULL && !worker->frontend->gone) return;
    worker->closed = true;
    uv_close((uv_handle_t *)&worker->turns, NULL);
    uv_close((uv_handle_t *)&worker->tick, NULL);
    uv_close((uv_handle_t *)&worker->before_waiting, NULL);
    uv_close((uv_handle_t *)&worker->wakeup, NULL);
}

static void tick(uv_timer_t *timer) {
    worker *worker = timer->loop->data;
    int64_t now = steady_us();
    for (connection *each = TAILQ_FIRST(&worker->connections); each != NULL; each = TAILQ_NEXT(each, in_all))
        connection_tick(each, now);
    if (worker->frontend != NULL) worker->frontend->tick(worker->frontend);
    workspace_release(&worker->workspace);
}

static void open_socket(worker *worker, accepted client) {
    if (worker->frontend != NULL)
        worker->frontend->adopt(worker->frontend, client.socket);
    else
        connection_open(worker, client.socket, client.protocol);
}

static void take_off_woken(worker *worker, connection *connection) {
    if (connection->woken) TAILQ_REMOVE(&worker->woken, connection, in_woken);
    connection->woken = false;
}

void worker_forget(worker *worker, connection *connection) {
    pthread_mutex_lock(&worker->lock);
    take_off_woken(worker, connection);
    pthread_mutex_unlock(&worker->lock);
}

static void drain_inbox(uv_async_t *wakeup) {
    worker *worker = wakeup->loop->data;
    pthread_mutex_lock(&worker->lock);
    job_list finished = job_list_take(&worker->finished);
    bytes sockets = worker->sockets;
    worker->sockets = (bytes){0};
    bool stop = worker->told_to_stop;
    for (connection *woken; (woken = TAILQ_FIRST(&worker->woken)) != NULL;) {
        take_off_woken(worker, woken);
        worker_schedule(worker, woken);
    }
    pthread_mutex_unlock(&worker->lock);

    for (job *job; (job = job_list_pop(&finished)) != NULL;) {
        worker->jobs_in_flight--;
        connection_finish_write(job->sender, job);
    }
    for (size_t i = 0; i < sockets.size / sizeof(accepted); i++) open_socket(worker, ((accepted *)sockets.data)[i]);
    bytes_release(&sockets);
    if (stop && worker->stop_by == 0) {
        worker->stop_by = steady_us() + STOP_GRACE_US;
        tick(&worker->tick);
        worker_close_if_empty(worker);
    }
}

/* Signals while it holds the lock, since the worker takes that before it closes the `wakeup` handle. */
static void wake_and_unlock(worker *worker) {
    uv_async_send(&worker->wakeup);
    pthread_mutex_unlock(&worker->lock);
}

void worker_wake(void *woken_connection) {
    connection *connection = woken_connection;
    worker *worker = connection->worker;
    pthread_mutex_lock(&worker->lock);
    if (!connection->woken) TAILQ_INSERT_TAIL(&worker->woken, connection, in_woken);
    connection->woken = true;
    wake_and_unlock(worker);
}

void worker_adopt(worker *worker, int socket, const protocol *protocol) {
    accepted client = {socket, protocol};
    pthread_mutex_lock(&worker->lock);
    bytes_append(&worker->sockets, &client, sizeof client);
    if (worker->sockets.failed) {
        close(socket);
        worker->network->connections--;
    }
    wake_and_unlock(worker);
}

void worker_deliver(void *mailbox, job *first, job *last) {
    worker *worker = mailbox;
    pthread_mutex_lock(&worker->lock);
    job_list_join(&worker->finished, first, last);
    wake_and_unlock(worker);
}

void worker_stop(worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->told_to_stop = true;
    wake_and_unlock(worker);
}

static void *run(void *context) {
    worker *worker = context;
    memory_set_priority(MEMORY_REQUEST);
    uv_run(&worker->loop, UV_RUN_DEFAULT);
    workspace_release(&worker->workspace);
    return NULL;
}

bool worker_init(worker *worker, network *network, error *error) {
    worker->network = network;
    pthread_mutex_init(&worker->lock, NULL);
    TAILQ_INIT(&worker->connections);
    TAILQ_INIT(&worker->ready);
    TAILQ_INIT(&worker->woken);
    int errnum = uv_loop_init(&worker->loop);
    worker->loop.data = worker;
    if (errnum == 0) errnum = uv_async_init(&worker->loop, &worker->wakeup, drain_inbox);
    if (errnum == 0) errnum = uv_idle_init(&worker->loop, &worker->turns);
    if (errnum == 0) errnum = uv_prepare_init(&worker->loop, &worker->before_waiting);
    if (errnum == 0) errnum = uv_prepare_start(&worker->before_waiting, submit_writes);
    if (errnum == 0) errnum = uv_timer_init(&worker->loop, &worker->tick);
    if (errnum == 0) errnum = uv_timer_start(&worker->tick, tick, TICK_MS, TICK_MS);
    return errnum == 0 || FAIL(error, UNAVAILABLE, "cannot start an event loop: %s", uv_strerror(errnum));
}

bool worker_start(worker *worker, network *network, error *error) {
    if (!worker_init(worker, network, error)) return false;
    int errnum = pthread_create(&worker->thread, NULL, run, worker);
    return errnum == 0 || FAIL(error, UNAVAILABLE, "cannot start a thread: %s", strerror(errnum));
}

void worker_join(worker *worker) {
    pthread_join(worker->thread, NULL);
    uv_loop_close(&worker->loop);
}
