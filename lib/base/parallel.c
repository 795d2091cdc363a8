/* Helper threads live for one call, so the library holds none while it is idle, and they inherit the caller's priority.
 *
 * A helper leaves a task that failed for the caller's thread to run again. The error's sentence belongs to a thread,
 * and a host may allow the caller memory that it refuses to a new thread. */
#include "base/parallel.h"

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

enum { MOST_HELPERS = 63, NO_TASK = -1 };

static atomic_int helpers_at_work;

typedef struct task_queue {
    parallel_task *run;
    void *context;
    size_t count;
    atomic_size_t next;
    atomic_bool cancelled;
} task_queue;

typedef struct helper {
    pthread_t thread;
    task_queue *queue;
    ptrdiff_t failed_task;
} helper;

static bool is_cancelled(void *queue) {
    return atomic_load_explicit(&((task_queue *)queue)->cancelled, memory_order_relaxed);
}

/* Runs tasks until none is left, or one fails; *last is then that one. */
static znear_status run_tasks(task_queue *queue, znear_watch watch, size_t *last) {
    while (!is_cancelled(queue) && (*last = atomic_fetch_add(&queue->next, 1)) < queue->count)
        TRY(queue->run(queue->context, *last, watch));
    return ZNEAR_OK;
}

static void *help(void *context) {
    helper *self = context;
    size_t last;
    if (run_tasks(self->queue, (znear_watch){is_cancelled, self->queue}, &last) != ZNEAR_OK)
        self->failed_task = (ptrdiff_t)last;
    return NULL;
}

/* Returns how many it started, which may be none. */
static int start_helpers(task_queue *queue, int threads, helper *helpers) {
    int wanted = (int)MIN(MIN((size_t)threads, queue->count) - 1, MOST_HELPERS);
    for (int i = 0; i < wanted; i++) {
        helpers[i] = (helper){.queue = queue, .failed_task = NO_TASK};
        if (atomic_fetch_add(&helpers_at_work, 1) < threads - 1 &&
            pthread_create(&helpers[i].thread, NULL, help, &helpers[i]) == 0)
            continue;
        atomic_fetch_sub(&helpers_at_work, 1);
        return i;
    }
    return wanted;
}

static bool joins_soon(const helper *awaited) {
    enum { PATIENCE_NS = 5000000, SECOND_NS = 1000000000 };

    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec += (until.tv_nsec + PATIENCE_NS) / SECOND_NS;
    until.tv_nsec = (until.tv_nsec + PATIENCE_NS) % SECOND_NS;
    return pthread_timedjoin_np(awaited->thread, NULL, &until) == 0;
}

/* `status` is that of the call so far. */
static znear_status join_helper(const helper *awaited, znear_watch watch, znear_status status) {
    do {
        if (status == ZNEAR_OK) status = watch_check(watch);
        if (status != ZNEAR_OK) awaited->queue->cancelled = true;
    } while (!joins_soon(awaited));
    atomic_fetch_sub(&helpers_at_work, 1);
    return status;
}

znear_status parallel_run(int threads, size_t count, znear_watch watch, parallel_task *run, void *context) {
    task_queue queue = {run, context, count, .next = 1};
    helper helpers[MOST_HELPERS];
    int started = threads > 1 && count > 1 ? start_helpers(&queue, threads, helpers) : 0;
    size_t last;
    znear_status status = count > 0 ? run(context, 0, watch) : ZNEAR_OK;
    if (status == ZNEAR_OK) status = run_tasks(&queue, watch, &last);
    for (int i = 0; i < started; i++) status = join_helper(&helpers[i], watch, status);
    for (int i = 0; i < started && status == ZNEAR_OK; i++)
        if (helpers[i].failed_task != NO_TASK) status = run(context, (size_t)helpers[i].failed_task, watch);
    return status;
}
