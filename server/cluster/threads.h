/* Threads, timed waits and deadlines for the cluster. Times are by steady_us(). */
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/memory.h"

#define MILLISECONDS(count) (INT64_C(1000) * (count))
#define SECONDS(count) (INT64_C(1000000) * (count))

/* Waits for a signal or 50 ms. For loops that also watch something that sends no signal, such as a flag or the clock.
 */
static inline void wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock) {
    cond_wait_until(condition, lock, steady_us() + MILLISECONDS(50));
}

static inline void pause_briefly(void) {
    usleep(MILLISECONDS(50));
}

/* For the start of a node, when nothing reads these signals yet. */
static inline bool is_told_to_stop(void) {
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGTERM) || sigismember(&pending, SIGINT);
}

/* Starts as {0}. */
typedef struct thread {
    pthread_t id;
    bool running;
    void *(*run)(void *context);
    void *context;
} thread;

/* Every replica must apply what the log has, so these threads are refused no memory. */
static inline void *thread_main(void *self) {
    memory_set_priority(MEMORY_VITAL);
    return ((thread *)self)->run(((thread *)self)->context);
}

static inline bool thread_start(thread *thread, void *(*run)(void *), void *context, error *error) {
    thread->run = run;
    thread->context = context;
    int errnum = pthread_create(&thread->id, NULL, thread_main, thread);
    thread->running = errnum == 0;
    return errnum == 0 || FAIL(error, UNAVAILABLE, "cannot start a thread: %s", strerror(errnum));
}

static inline void thread_join(thread *thread) {
    if (thread->running) pthread_join(thread->id, NULL);
    thread->running = false;
}

/* When to stop waiting: at a time, or earlier if the caller sets *abandoned. */
typedef struct deadline {
    int64_t at; /* by steady_us() */
    const atomic_bool *abandoned;
} deadline;

/* False, with a TIMEOUT error, once the deadline has passed. */
static inline bool deadline_check(deadline deadline, error *error) {
    return (steady_us() <= deadline.at && !*deadline.abandoned) || FAIL_TIMEOUT(error);
}
