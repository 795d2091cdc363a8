/* A dump: the bytes of a snapshot file, made piece by piece from snapshots. Backups are the same thing. */
#pragma once

#include "catalog/catalog.h"

typedef struct dump dump;

/* Of the indexes that match the patterns, as they are now, less what expired by `time`. NULL if memory ran out, or as
 * for catalog_lease_all(). */
dump *dump_new(catalog *catalog, znear_text patterns, uint64_t sequence, int64_t time, znear_watch watch);

/* The same of every index, staged or not, for a snapshot that a log goes on from. */
dump *dump_new_with_staged(catalog *catalog, uint64_t sequence, int64_t time);

void dump_free(dump *dump);

/* Fills the empty `out` with the next megabyte or so, or more to end with a whole polytope. */
bool dump_next(dump *dump, bytes *out, bool *ended, error *error);

znear_footprint dump_footprint(const dump *dump);

bool dump_holds_evicting_index(const dump *dump);
