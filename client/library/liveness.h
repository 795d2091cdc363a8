/* Tells a frozen server from one that is busy with a long request.
 *
 * After a second of silence, a second connection is opened to the same peer and its sending side is ended at once. A
 * live server answers by closing its own side, whatever it is working on. For a frozen one, the kernel takes the
 * connection and nothing more happens. */
#pragma once

#include "socket.h"

/* How often to call liveness_check() while a reply is due, and how long a silence it lets pass before it probes. */
enum { LIVENESS_CHECK_MS = 250, LIVENESS_QUIET_MS = 1000 };

/* Starts as {0}. */
typedef struct liveness {
    enum { LIVENESS_HEARD, LIVENESS_QUIET, LIVENESS_CONNECTING, LIVENESS_ASKED } state;

    int64_t since; /* it has been in that state, by now_ms() */
    int probe;     /* a socket, in the last two states */
} liveness;

/* The server was heard from, or its connection has ended. */
void liveness_reset(liveness *self);

/* Never waits. ZNEAR_CLIENT_UNAVAILABLE if the peer of the socket `connected` is frozen or out of reach. */
status liveness_check(liveness *self, int connected);
