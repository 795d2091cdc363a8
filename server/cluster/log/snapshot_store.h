/* A shard's snapshots, kept in pieces in a stream of their own, where any node can get them.
 *
 * manifest.h says which snapshot counts. That one is always whole, and only what precedes it is ever trimmed. */
#pragma once

#include "cluster/log/shard_state.h"
#include "cluster/log/store_reserve.h"
#include "disk/dump.h"

/* Starts as {.nats, .closing, .reserve}. */
typedef struct snapshot_store {
    const nats_client *nats;
    const atomic_bool *closing;
    store_reserve *reserve;
    _Atomic uint64_t latest_bytes; /* of the latest snapshot that this node stored or loaded */
    atomic_bool saving;
    atomic_bool has_saved; /* set by each save that succeeds, and cleared by the reserve */
    thread thread;
    uint64_t position;
    bytes state;
    bytes pieces; /* the sequences of those that the save has stored, until they may be part of a snapshot */
    dump *dump;
} snapshot_store;

/* Stores the shard's state as it stands, in the background, and then trims the log. Does nothing if a save is under
 * way. */
void snapshot_store_start_saving(snapshot_store *snapshots, const shard_state *shard_state);

void snapshot_store_finish(snapshot_store *snapshots);

/* Removes all of the log that the latest snapshot covers. */
bool snapshot_store_trim_log(snapshot_store *snapshots, error *error);

/* Replaces the shard's state with the latest snapshot's, if there is one that is newer. */
bool snapshot_store_load_newer(snapshot_store *snapshots, shard_state *shard_state, error *error);
