/* A thread that runs one task five times a second, or as often as the task asks. */
#pragma once

#include "base/base.h"

/* Starts as {task, context}. */
typedef struct periodic {
    bool (*task)(void *context); /* returns whether to run it again at once */
    void *context;
    int64_t period_us; /* the task may set it; 0 for the default */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t told;
    bool running, woken;
} periodic;

bool periodic_start(periodic *self, error *error);

/* Has the task run soon. */
void periodic_wake(periodic *self);

/* Also if it was never started. */
void periodic_stop(periodic *self);
