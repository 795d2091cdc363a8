/* How the writer and the readers of one index keep out of each other's way.
 *
 * Short reads and short writes take turns at the live index, under its `live_lock`, so neither copies anything. Before
 * a long write the writer leaves a snapshot for readers to use meanwhile, and a long read takes one of its own. So no
 * one waits for more than a short turn, but for reads by id, which only the live index can serve. */
#pragma once

#include "catalog/catalog.h"

/* Without `wait`, false if a long read by id has or awaits the index. `takes_long` is as znear_takes_long(). */
bool write_begin(catalog *catalog, entry *entry, bool takes_long, bool wait);

/* Lets readers see what was written. */
void write_end(catalog *catalog, entry *entry);

/* Brings the entry's description up to date. Under the catalog's lock, or before the entry is listed, also its sizes.
 */
void entry_describe(entry *entry);
void entry_count_bytes(catalog *catalog, entry *entry);
