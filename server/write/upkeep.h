/* Upkeep of the indexes: reclaiming expired points, giving memory back, and rebuilding. */
#pragma once

#include "catalog/catalog.h"

/* Keeps off an index a writer that also reads it without its write lock. If `enter` succeeds, `leave` follows. */
typedef struct upkeep_guard {
    void *context;
    bool (*enter)(void *context, const entry *entry);
    void (*leave)(void *context);
} upkeep_guard;

/* Goes round the indexes. Starts as {catalog}. */
typedef struct upkeep {
    catalog *catalog;
    struct storage *storage;       /* where trainings are logged; may be NULL */
    _Atomic int64_t reclaim_until; /* set by the owner: no write to come is earlier, and the log says so */
    upkeep_guard guard;            /* may be all zeros */
    size_t position;
    bool busy;          /* some index of this round has more to do */
    int64_t next_round; /* by steady_us() */
} upkeep;

/* Does about a millisecond of upkeep, as a periodic task. */
bool upkeep_step(void *upkeep);

/* For a long write, under its write lock: compacts the index at once, while the catalog holds more than `tolerated`. */
void give_back_holes(entry *entry, size_t tolerated);
