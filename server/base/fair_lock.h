/* A lock that goes to its waiters in the order they came, and knows whether they will hold it for long. */
#pragma once

#include <pthread.h>

#include "base/base.h"

/* A short hold lasts about a millisecond of work and a sync of the log. */
typedef enum hold_term { HOLD_SHORT, HOLD_LONG } hold_term;

/* Starts as {0}, which is what glibc's initialisers give. */
typedef struct fair_lock {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    struct lock_waiter *waiters;
    bool held;
    hold_term term; /* how long the present holder keeps it */
} fair_lock;

/* For a short hold, if no one has the lock or waits for it. */
bool fair_lock_try(fair_lock *lock);

/* For a short hold, unless that would mean waiting for a long one. */
bool fair_lock_take_soon(fair_lock *lock);

/* False if the watch says to stop waiting. */
bool fair_lock_take_watching(fair_lock *lock, hold_term term, znear_watch watch);

static inline void fair_lock_take(fair_lock *lock, hold_term term) {
    fair_lock_take_watching(lock, term, (znear_watch){0});
}

/* Makes the caller's hold a long one. */
void fair_lock_lengthen(fair_lock *lock);

void fair_lock_release(fair_lock *lock);
