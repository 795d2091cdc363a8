/* A folder in memory that knows what has been synced, fails on cue, and can lose power. */
#pragma once

#include "disk/folder.h"
#include "support/testing.h"

typedef enum mishap {
    MISHAP_NONE,
    MISHAP_ONCE,      /* one call fails; a failed write may have written a part */
    MISHAP_FULL_DISK, /* from then on nothing can grow */
    MISHAP_DEAD,      /* from then on every change fails, as when the power goes */
} mishap;

folder *memory_folder_new(void);

/* The mishap strikes after `calls` more calls that change something. */
void memory_folder_plan(folder *folder, mishap mishap, size_t calls);
bool memory_folder_was_struck(folder *folder);

/* A copy of what would be found later. Given randomness, power was lost: each unsynced sector, size and name is kept
 * or not. */
folder *memory_folder_remains(folder *folder, randomness *power_loss);

/* The contents of the first file whose name starts so, to damage at will; NULL if there is none. */
bytes *memory_folder_file(folder *folder, const char *prefix);
