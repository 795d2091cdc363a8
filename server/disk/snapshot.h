/* Writing snapshots and the mark of a clean stop, and removing the files that those make needless. */
#pragma once

#include <stdatomic.h>

#include "disk/dump.h"
#include "disk/format.h"

/* Writes snapshot-N durably, and sets *size. Gives up, leaving nothing, once *cancelled is set. */
bool snapshot_write(vfs *vfs, dump *dump, uint64_t sequence, const atomic_bool *cancelled, uint64_t *size,
                    error *error);

/* Removes the logs and snapshots below snapshot-N. A failure just leaves them for the next time. */
void snapshot_prune(vfs *vfs, uint64_t sequence);

/* Leaves stopped-N, in place of any earlier one. The log has every section before N, durably. */
bool mark_clean_stop(vfs *vfs, uint64_t sequence, error *error);
