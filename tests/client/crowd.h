/* Several clients at once, each on a thread with a connection of its own. Threads only count; the test asserts. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/daemon.h"

typedef struct member {
    struct crowd *crowd;
    pthread_t thread;
    znear_client *client;
    int number;
    randomness random;
} member;

typedef struct crowd {
    bool (*step)(member *member); /* repeated until it returns false, or the crowd is told to stop */
    atomic_bool stopping;
    atomic_long steps;
    int size;
    member members[8];
} crowd;

void crowd_start(crowd *crowd, const test_daemon *daemon, int size, bool (*step)(member *member));
void crowd_join(crowd *crowd);

static inline void crowd_stop(crowd *crowd) {
    crowd->stopping = true;
    crowd_join(crowd);
}
