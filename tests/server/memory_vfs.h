/* A folder in memory that knows what has been synced, fails on cue, and can lose power. */
#pragma once

#include "disk/vfs.h"
#include "support/testing.h"

typedef enum mishap {
    MISHAP_NONE,
    MISHAP_ONCE,      /* one call fails; a failed write may have written a part */
    MISHAP_FULL_DISK, /* from then on nothing can grow */
    MISHAP_DEAD,      /* from then on every change fails, as when the power goes */
} mishap;

vfs *memory_vfs_new(void);

/* The mishap strikes after `calls` more calls that change something. */
void memory_vfs_plan(vfs *vfs, mishap mishap, size_t calls);
bool memory_vfs_was_struck(vfs *vfs);

/* A copy of what would be found later. Given randomness, power was lost: each unsynced sector, size and name is kept
 * or not. */
vfs *memory_vfs_remains(vfs *vfs, randomness *power_loss);

/* The contents of the first file whose name starts so, to damage at will; NULL if there is none. */
bytes *memory_vfs_file(vfs *vfs, const char *prefix);
