#include "base/fair_lock.h"

typedef struct lock_waiter {
    struct lock_waiter *next;
    hold_term term;
} lock_waiter;

/* The link to a waiter, or with NULL the one at the end. */
static lock_waiter **link_to(fair_lock *lock, const lock_waiter *waiter) {
    lock_waiter **link = &lock->waiters;
    while (*link != waiter) link = &(*link)->next;
    return link;
}

/* Under the mutex. If it `gives_up`, it does so when the hold that it waits behind is lengthened. */
static bool await_turn(fair_lock *lock, hold_term term, bool gives_up, znear_watch watch) {
    enum { LOOK_US = 10000 };

    lock_waiter self = {.term = term};
    bool stopped = false;
    *link_to(lock, NULL) = &self;
    while (!stopped && (lock->held || lock->waiters != &self)) {
        if (gives_up && lock->held && lock->term == HOLD_LONG) {
            stopped = true;
        } else if (watch.stop == NULL) {
            pthread_cond_wait(&lock->changed, &lock->mutex);
        } else {
            stopped = watch.stop(watch.context);
            if (!stopped) cond_wait_until(&lock->changed, &lock->mutex, steady_us() + LOOK_US);
        }
    }
    *link_to(lock, &self) = self.next;
    if (stopped) {
        pthread_cond_broadcast(&lock->changed);
        return false;
    }
    lock->held = true;
    lock->term = term;
    return true;
}

bool fair_lock_try(fair_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    bool taken = !lock->held && lock->waiters == NULL && await_turn(lock, HOLD_SHORT, true, (znear_watch){0});
    pthread_mutex_unlock(&lock->mutex);
    return taken;
}

static bool has_long_hold_ahead(const fair_lock *lock) {
    for (const lock_waiter *waiter = lock->waiters; waiter != NULL; waiter = waiter->next)
        if (waiter->term == HOLD_LONG) return true;
    return lock->held && lock->term == HOLD_LONG;
}

bool fair_lock_take_soon(fair_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    bool taken = !has_long_hold_ahead(lock) && await_turn(lock, HOLD_SHORT, true, (znear_watch){0});
    pthread_mutex_unlock(&lock->mutex);
    return taken;
}

bool fair_lock_take_watching(fair_lock *lock, hold_term term, znear_watch watch) {
    pthread_mutex_lock(&lock->mutex);
    bool taken = await_turn(lock, term, false, watch);
    pthread_mutex_unlock(&lock->mutex);
    return taken;
}

void fair_lock_lengthen(fair_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    lock->term = HOLD_LONG;
    pthread_cond_broadcast(&lock->changed);
    pthread_mutex_unlock(&lock->mutex);
}

void fair_lock_release(fair_lock *lock) {
    pthread_mutex_lock(&lock->mutex);
    lock->held = false;
    if (lock->waiters != NULL) pthread_cond_broadcast(&lock->changed);
    pthread_mutex_unlock(&lock->mutex);
}
