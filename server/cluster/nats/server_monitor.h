/* Whether the NATS servers sync a message before they acknowledge it, and how much room their stores have.
 *
 * They tell only in their answers to $SYS.REQ.SERVER.PING.JSZ, which a user of the system account may ask, or one of an
 * account that imports that service. Every server answers, since a stream may be on any. */
#pragma once

#include "cluster/nats/connection.h"

/* True if most of the servers answer and all that do so sync, or with --allow-unsynced-log. The error has `not_ready`
 * if a retry may succeed. */
bool require_synced_servers(const nats_client *nats, error *error);

/* Keeps asking, and logs a server that does not sync. Starts as {0}. */
typedef struct server_monitor {
    const nats_client *nats;
    thread thread;
    atomic_bool closing;
    /* The bytes that the fullest server can still store, and that less a tenth of its store. Both are INT64_MAX while
     * the servers do not say. */
    _Atomic int64_t room, safe_room;
} server_monitor;

/* With --allow-unsynced-log it logs a warning, and asks only if it has system credentials.
 * Call server_monitor_stop() whatever this returns. */
bool server_monitor_start(server_monitor *monitor, const nats_client *nats, error *error);
void server_monitor_stop(server_monitor *monitor);
