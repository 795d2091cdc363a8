/* Work that is too long for an event loop, done on libuv's pool of threads. */
#pragma once

#include <uv.h>

typedef struct offload {
    uv_work_t work;
    void (*run)(void *context);  /* on a thread of the pool, at a lower priority than the loops */
    void (*done)(void *context); /* on the loop, afterwards */
    void *context;
} offload;

/* The offload must stay where it is until done() is called. */
void offload_start(offload *offload, uv_loop_t *loop);
