/* The HTTP port: health, metrics, the JSON API and the explorer. It has workers of its own, so it answers while the
 * database is still being recovered, and its parsing and printing never hold up a loop of the binary port. */
#pragma once

#include "net/listener.h"

typedef struct http_port http_port;

/* Listens on the bound `listener`, and borrows it and the network. Call http_stop() afterwards, whatever this returns.
 */
bool http_start(http_port **out, listener *listener, network *network, size_t threads, error *error);

/* Before the database is closed. Accepts NULL. */
void http_stop(http_port *port);
