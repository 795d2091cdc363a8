/* Helper threads live for one call, so the library holds none while it is idle, and they inherit the caller's priority.
 *
 * A helper leaves a task that failed for the caller's thread to run again. The error's sentence belongs to a thread,
 * and a host may allow the caller memory that it refuses to a new thread. */
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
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
    cpu_set_t cores; /* that the caller may use */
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
    sched_setaffinity(0, sizeof self->queue->cores, &self->queue->cores);
    size_t last;
    if (run_tasks(self->queue, (znear_watch){is_cancelled, self->queue}, &last) != ZNEAR_OK)
        self->failed_task = (ptrdiff_t)last;
    return NULL;
}

/* Linux often queues a new thread behind its creator, for milliseconds, while another core is idle. So a helper is born
 * on the other cores, and then takes back all of them. */
static void avoid_own_core(task_queue *queue, pthread_attr_t *attributes) {
    int own = sched_getcpu();
    if (sched_getaffinity(0, sizeof queue->cores, &queue->cores) != 0 || own < 0) return;
    cpu_set_t others = queue->cores;
    CPU_CLR(own, &others);
    if (CPU_COUNT(&others) > 0) pthread_attr_setaffinity_np(attributes, sizeof others, &others);
}

static bool start_helper(int threads, const pthread_attr_t *attributes, helper *started) {
    if (atomic_fetch_add(&helpers_at_work, 1) < threads - 1 &&
        pthread_create(&started->thread, attributes, help, started) == 0)
        return true;
    atomic_fetch_sub(&helpers_at_work, 1);
    return false;
}

/* Returns how many it started, which may be none. */
static int start_helpers(task_queue *queue, int threads, helper *helpers) {
    int wanted = (int)MIN(MIN((size_t)threads, queue->count) - 1, MOST_HELPERS), started = 0;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    avoid_own_core(queue, &attributes);
    for (; started < wanted; started++) {
        helpers[started] = (helper){.queue = queue, .failed_task = NO_TASK};
        if (!start_helper(threads, &attributes, &helpers[started])) break;
    }
    pthread_attr_destroy(&attributes);
    return started;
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
