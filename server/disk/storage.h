/* A data folder in use: its log, and the snapshots that keep the log short. */
#pragma once

#include "disk/recovery.h"
#include "disk/snapshot.h"

typedef struct storage {
    folder *folder;
    write_log log;
    uint64_t snapshot_after; /* the least log that is worth a snapshot, in bytes */
    uint64_t log_bytes;      /* since the latest snapshot began; the log thread's */
    _Atomic uint64_t snapshot_bytes;

    /* The snapshot being written. */
    atomic_bool saving, cancelled;
    bool has_thread;
    pthread_t thread;
    dump *dump;
    uint64_t sequence;
} storage;

/* Recovers the folder into an empty catalog, and opens its log. Borrows the folder. */
bool storage_open(storage *storage, folder *folder, catalog *catalog, uint64_t snapshot_after, problem *problem);

/* Leaves a snapshot if that shortens the next start. The catalog has every logged record. */
void storage_close(storage *storage, catalog *catalog);

/* Between two sections: if a snapshot is due, rotates the log and returns the snapshot's sequence; else 0. */
uint64_t storage_plan_snapshot(storage *storage);

/* Once the catalog has applied just what preceded that sequence, writes it in the background. */
void storage_start_snapshot(storage *storage, catalog *catalog, uint64_t sequence, int64_t time);

/* Fill an unused folder: from a backup file, or with what can be saved from a damaged folder. */
bool storage_restore(folder *target, folder *source, const char *name, problem *problem);
bool storage_repair(folder *target, folder *source, size_t *damages, problem *problem);
