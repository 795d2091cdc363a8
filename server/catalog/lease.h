/* How the writer and the readers of one index keep out of each other's way.
 *
 * Short reads and short writes take turns at the live index, under its `live_lock`, so neither copies anything. Before
 * a long write the writer leaves a snapshot for readers to use meanwhile, and a long read takes one of its own. So no
 * one waits for more than a short turn. There are two exceptions: reads by id, which only the live index can serve, and
 * a long write that has no memory for the copies that a snapshot would cost. */
#pragma once

#include "catalog/catalog.h"

/* How many entries come before the staged ones. The caller holds the catalog's lock. */
size_t catalog_count_locked(const catalog *catalog);

/* What readers do during a write. */
typedef enum reader_policy {
    READERS_BLOCK,               /* on their event loops, so the write must be short */
    READERS_USE_READER_SNAPSHOT, /* and the write copies what it changes */
    READERS_WAIT,                /* off their event loops; the index is closed */
} reader_policy;

/* The caller holds the write lock. */
void write_begin(entry *entry, reader_policy policy);

/* Lets readers see what was written. */
void write_end(entry *entry);

/* Takes the write lock of the entry that a rename is to replace; false if the watch ends the wait. The caller holds
 * that of `renamed`, which may be let go of meanwhile. */
bool entry_lock_replaced(entry *renamed, entry *replaced, znear_watch watch);

/* Brings the entry's sizes and next expiry up to date, and the catalog's sums. Returns whether it has snapshots. The
 * caller holds the write lock, or has not published the entry. */
bool entry_measure(entry *entry);

/* Counts what a prepared write has added, unless that would take the catalog past `limit`. */
bool entry_count_growth(entry *entry, size_t limit);
