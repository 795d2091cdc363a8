#include "base/periodic.h"

enum { PERIOD_US = 200000 };

static void *run(void *context) {
    periodic *self = context;
    pthread_mutex_lock(&self->lock);
    for (bool at_once = false; self->running;) {
        int64_t period = self->period_us != 0 ? self->period_us : PERIOD_US;
        if (!at_once && !self->woken) cond_wait_until(&self->told, &self->lock, steady_us() + period);
        self->woken = false;
        if (!self->running) break;
        pthread_mutex_unlock(&self->lock);
        at_once = self->task(self->context);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

bool periodic_start(periodic *self, error *error) {
    self->running = true;
    int errnum = pthread_create(&self->thread, NULL, run, self);
    if (errnum == 0) return true;
    self->running = false;
    return FAIL(error, UNAVAILABLE, "cannot start a thread: %s", strerror(errnum));
}

void periodic_wake(periodic *self) {
    pthread_mutex_lock(&self->lock);
    self->woken = true;
    pthread_cond_signal(&self->told);
    pthread_mutex_unlock(&self->lock);
}

void periodic_stop(periodic *self) {
    pthread_mutex_lock(&self->lock);
    bool was_running = self->running;
    self->running = false;
    pthread_cond_signal(&self->told);
    pthread_mutex_unlock(&self->lock);
    if (was_running) pthread_join(self->thread, NULL);
}
