/* Several clients at once, each on a thread with a connection of its own. Threads only count; the test asserts. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "client/daemon.h"

typedef struct client_thread {
    struct client_group *group;
    pthread_t thread;
    znear_client *client;
    int number;
    randomness random;
} client_thread;

typedef struct client_group {
    bool (*step)(client_thread *worker); /* repeated until it returns false, or the group is told to stop */
    atomic_bool stopping;
    atomic_long steps;
    int size;
    client_thread workers[8];
} client_group;

void client_group_start(client_group *group, const test_daemon *daemon, int size, bool (*step)(client_thread *worker));
void client_group_join(client_group *group);

static inline void client_group_stop(client_group *group) {
    group->stopping = true;
    client_group_join(group);
}
