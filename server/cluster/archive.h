/* A shard's snapshots, kept in pieces in a stream of their own, where any node can get them.
 *
 * A snapshot counts once its manifest is stored, and that is stored only if no other has been since the snapshot began.
 * So the latest manifest always names the newest whole snapshot, and only what precedes that is ever removed. */
#pragma once

#include "cluster/bus.h"
#include "cluster/ledger.h"
#include "disk/dump.h"

/* Starts as {.bus, .closing}. */
typedef struct archive {
    const bus *bus;
    const atomic_bool *closing;
    _Atomic uint64_t latest_bytes; /* of the latest snapshot that this node stored or loaded */
    atomic_bool saving;
    thread thread;
    uint64_t position;
    bytes state;
    dump *dump;
} archive;

/* Stores the ledger as it stands, in the background, and then trims the log. Does nothing if that is under way. */
void archive_start_saving(archive *archive, const ledger *ledger);

void archive_finish(archive *archive);

/* Replaces the ledger's state with the latest snapshot's, if there is one that is newer. */
bool archive_load_newer(archive *archive, ledger *ledger, error *error);
