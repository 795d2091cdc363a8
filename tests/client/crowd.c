#include "client/crowd.h"

static void *run_member(void *context) {
    member *self = context;
    while (self->crowd->step(self) && !self->crowd->stopping) self->crowd->steps++;
    return NULL;
}

void crowd_start(crowd *crowd, const test_daemon *daemon, int size, bool (*step)(member *member)) {
    *crowd = (struct crowd){.step = step, .size = size};
    for (int i = 0; i < size; i++) {
        member *each = &crowd->members[i];
        *each = (member){crowd, .client = daemon_connect(daemon), .number = i, .random = {i}};
        assert_int_equal(pthread_create(&each->thread, NULL, run_member, each), 0);
    }
}

void crowd_join(crowd *crowd) {
    for (int i = 0; i < crowd->size; i++) {
        pthread_join(crowd->members[i].thread, NULL);
        znear_client_close(crowd->members[i].client);
    }
}
