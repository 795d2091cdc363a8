/* Reading a data folder or a backup into a catalog. Nothing here writes to a file. */
#pragma once

#include "catalog/catalog.h"
#include "disk/wal.h"

typedef struct recovered {
    wal_end end;
    uint64_t snapshot; /* its sequence; 0 for none */
    uint64_t snapshot_bytes, log_bytes;
    int64_t time; /* the latest that the files show, since any rewind */
    bool stopped_cleanly;
    size_t damages; /* places skipped by a salvage */
} recovered;

/* Loads the newest snapshot and replays the log after it. A torn tail is dropped. Any other damage fails the call, as
 * does a mutation that cannot be applied, or with `salvage` is reported and skipped. */
bool recover_folder(vfs *vfs, catalog *catalog, bool salvage, recovered *found, error *error);

/* Sets *time to that of the backup. */
bool recover_backup(vfs *vfs, const char *name, catalog *catalog, int64_t *time, error *error);

/* Whether the folder has no log and no snapshot. */
bool folder_is_unused(vfs *vfs, error *error);
