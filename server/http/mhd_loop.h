/* A worker of the HTTP port: a libmicrohttpd daemon with no thread or listening socket, run by the worker's loop. */
#pragma once

#include "http/http_connection.h"

typedef struct mhd_loop {
    frontend frontend;
    worker *worker;
    struct MHD_Daemon *daemon;
    uv_poll_t events;
    uv_idle_t pump;
    uv_timer_t timeouts;
    bool attached; /* the three handles are on the loop */
    bool adopting; /* the listener has counted a connection that has no http_connection yet */
    TAILQ_HEAD(, http_connection) http_connections;
} mhd_loop;

/* Has the daemon run on the loop's next turn. */
void mhd_loop_schedule(mhd_loop *mhd_loop);

/* Both start as {0}. Stopping the worker stops the loop. */
bool mhd_loop_start(mhd_loop *mhd_loop, worker *worker, network *network, error *error);
