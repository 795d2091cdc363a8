#include "client/client_group.h"

static void *run_member(void *context) {
    client_thread *self = context;
    while (self->group->step(self) && !self->group->stopping) self->group->steps++;
    return NULL;
}

void client_group_start(client_group *group, const test_daemon *daemon, int size, bool (*step)(client_thread *worker)) {
    *group = (struct client_group){.step = step, .size = size};
    for (int i = 0; i < size; i++) {
        client_thread *each = &group->workers[i];
        *each = (client_thread){group, .client = daemon_connect(daemon), .number = i, .random = {i}};
        assert_int_equal(pthread_create(&each->thread, NULL, run_member, each), 0);
    }
}

void client_group_join(client_group *group) {
    for (int i = 0; i < group->size; i++) {
        pthread_join(group->workers[i].thread, NULL);
        znear_client_close(group->workers[i].client);
    }
}
