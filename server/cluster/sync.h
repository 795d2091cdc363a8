/* Waiting, as the threads of the cluster do it. Times are by steady_us(). */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "base/base.h"

#define MILLISECONDS(count) (INT64_C(1000) * (count))
#define SECONDS(count) (INT64_C(1000000) * (count))

static inline void wait_until(pthread_cond_t *condition, pthread_mutex_t *lock, int64_t time) {
    struct timespec until = {time / SECONDS(1), time % SECONDS(1) * 1000};
    pthread_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &until);
}

/* For waits that something without a signal may end, such as a flag or the clock. */
static inline void wait_briefly(pthread_cond_t *condition, pthread_mutex_t *lock) {
    wait_until(condition, lock, steady_us() + MILLISECONDS(50));
}

static inline void pause_briefly(void) {
    usleep(MILLISECONDS(50));
}

/* Starts as {0}. */
typedef struct thread {
    pthread_t id;
    bool running;
} thread;

static inline bool thread_start(thread *thread, void *(*run)(void *), void *context, problem *problem) {
    int error = pthread_create(&thread->id, NULL, run, context);
    thread->running = error == 0;
    return error == 0 || REFUSE(problem, UNAVAILABLE, "cannot start a thread: %s", strerror(error));
}

static inline void thread_join(thread *thread) {
    if (thread->running) pthread_join(thread->id, NULL);
    thread->running = false;
}

/* How long someone will wait for an answer. */
typedef struct patience {
    int64_t deadline;
    const atomic_bool *abandoned;
} patience;

static inline bool patience_lasts(patience patience, problem *problem) {
    return (steady_us() <= patience.deadline && !*patience.abandoned) ||
           REFUSE(problem, TIMEOUT, "the request ran out of time");
}

/* A refusal after which a client should try again, elsewhere if it can. */
static inline bool mark_not_ready(problem *problem) {
    problem->not_ready = true;
    return false;
}

#define REFUSE_FOR_NOW(problem, ...)                                                                                   \
    (describe_problem(problem, CODE(UNAVAILABLE), __VA_ARGS__), mark_not_ready(problem))
