#include "net/offload.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"

static void on_pool_thread(uv_work_t *work) {
    const offload *self = work->data;
    setpriority(PRIO_PROCESS, (id_t)gettid(), 5); /* Linux gives each thread a priority of its own. */
    memory_set_priority(MEMORY_REQUEST);
    self->run(self->context);
}

static void on_done(uv_work_t *work, int status) {
    (void)status;
    const offload *self = work->data;
    self->done(self->context);
}

void offload_start(offload *offload, uv_loop_t *loop) {
    offload->work.data = offload;
    uv_queue_work(loop, &offload->work, on_pool_thread, on_done);
}
