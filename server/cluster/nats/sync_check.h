/* Whether the NATS servers sync a message before they acknowledge it.
 *
 * They tell only in their answers to $SYS.REQ.SERVER.PING.JSZ, which a user of the system account may ask, or one of an
 * account that imports that service. Every server answers, since a stream may be on any. */
#pragma once

#include "cluster/nats/connection.h"

/* True if most of the servers answer and all that do so sync, or with --allow-unsynced-log. The error has `not_ready`
 * if a retry may succeed. */
bool sync_check_require(const nats_client *nats, error *error);

/* Asks again now and then, since a server may have been away, or may come back with other settings. Starts as {0}. */
typedef struct sync_monitor {
    const nats_client *nats;
    thread thread;
    atomic_bool closing;
} sync_monitor;

/* With --allow-unsynced-log it only logs a warning. Call sync_monitor_stop() whatever this returns. */
bool sync_monitor_start(sync_monitor *monitor, const nats_client *nats, error *error);
void sync_monitor_stop(sync_monitor *monitor);
