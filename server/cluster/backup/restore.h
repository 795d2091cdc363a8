/* Filling an empty cluster from a backup, by writing its mutations as a client would.
 *
 * They go to staged indexes, which no client sees, and one entry in shard 0's log then gives all those their names. */
#pragma once

#include "cluster/node.h"

/* Every shard must be ready. The file is checked to its end before anything is written. */
bool cluster_restore(node *node, const char *path, error *error);
