/* A worker of the HTTP port: a libmicrohttpd daemon with no thread or listening socket, run by the worker's loop. */
#pragma once

#include "http/visitor.h"

typedef struct reception {
    gateway gateway;
    worker *worker;
    struct MHD_Daemon *daemon;
    uv_poll_t events;
    uv_idle_t pump;
    uv_timer_t timeouts;
    bool attached; /* the three handles are on the loop */
    bool adopting; /* the listener has counted a connection that no visitor has yet */
    TAILQ_HEAD(, visitor) visitors;
} reception;

/* Has the daemon run on the loop's next turn. */
void reception_prompt(reception *reception);

/* Both start as {0}. Stopping the worker stops the reception. */
bool reception_start(reception *reception, worker *worker, network *network, problem *problem);
