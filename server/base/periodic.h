/* A thread that runs one task five times a second. */
#pragma once

#include "base/base.h"

/* Starts as {task, context}. */
typedef struct periodic {
    bool (*task)(void *context); /* returns whether to run it again at once */
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t told;
    bool running;
} periodic;

bool periodic_start(periodic *self, error *error);

/* Also if it was never started. */
void periodic_stop(periodic *self);
