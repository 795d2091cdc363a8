/* A data folder in use: its log, and the snapshots that keep the log short. */
#pragma once

#include "disk/recovery.h"
#include "disk/snapshot.h"

typedef struct storage {
    vfs *vfs;
    catalog *catalog;
    wal wal;                 /* its `grown` counts from the latest snapshot */
    uint64_t snapshot_after; /* the least log that is worth a snapshot, in bytes */
    _Atomic uint64_t snapshot_bytes;

    /* The snapshot being written. */
    atomic_bool saving, cancelled;
    bool has_thread;
    pthread_t thread;
    dump *dump;
    uint64_t sequence;
} storage;

/* Recovers the folder into an empty catalog, opens its log, and brings it in line with the clock. Borrows the folder.
 */
bool storage_open(storage *storage, vfs *vfs, catalog *catalog, uint64_t snapshot_after, error *error);

/* Leaves a snapshot if that shortens the next start. The catalog has every logged mutation. */
void storage_close(storage *storage, catalog *catalog);

bool storage_snapshot_is_due(const storage *storage);
bool storage_snapshot_is_overdue(const storage *storage);

/* Rotates the log, and writes a snapshot in the background. The catalog shows just what the log has, and no write to
 * come is earlier than `time`. */
void storage_start_snapshot(storage *storage, catalog *catalog, int64_t time);

/* Fill an unused folder: from a backup file, or with what can be saved from a damaged folder. */
bool storage_restore(vfs *target, vfs *source, const char *name, size_t max_memory, error *error);
bool storage_repair(vfs *target, vfs *source, size_t max_memory, size_t *damages, error *error);
