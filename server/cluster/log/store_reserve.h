/* Room that the cluster keeps in JetStream's store, so that a full store stops only the writes that add data.
 *
 * Reads need room in the log, and so do deletes, and only a snapshot lets the log be trimmed. NATS neither sets room
 * aside nor tells an account how much is left. So the nodes keep a stream of zeros, as large as a snapshot of every
 * shard and a little more. A node that NATS refuses for lack of room empties it and tells the others. All then refuse
 * to grow, and take snapshots. They try now and then to fill the stream again, and once one has, the store is no longer
 * full.
 *
 * A cluster of NATS servers that passes their own limit elects no leaders, and so cannot even empty the reserve. So if
 * the servers tell their room, the store counts as full a tenth before that. */
#pragma once

#include "cluster/nats/server_monitor.h"
#include "write/job.h"

/* Starts as {0}. */
typedef struct store_reserve {
    struct replica *replica;
    const server_monitor *servers;
    nats_listener notices;
    thread thread;
    atomic_bool closing;

    atomic_bool is_full;
    atomic_bool wants_snapshot; /* until any node of the shard claims one */

    /* What has happened since the thread last looked. */
    atomic_bool was_refused, has_shrunk, heard_full, heard_room;
} store_reserve;

/* The replica has been started. Call store_reserve_stop() whatever this returns, before replica_stop(). */
bool store_reserve_start(store_reserve *reserve, struct replica *replica, const server_monitor *servers, error *error);
void store_reserve_stop(store_reserve *reserve);

/* Takes JetStream's code for a message that it did not store. Returns whether it means that the store is full. */
bool store_reserve_note_refusal(store_reserve *reserve, jsErrCode code);

/* While the store is full, refuses the job unless it only deletes or drops. Returns whether it may go on. */
bool store_reserve_admits(store_reserve *reserve, job *job);

/* Sets the error of a write that is refused because the store is full. It is false. */
bool refuse_for_full_store(error *error);
