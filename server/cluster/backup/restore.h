/* Filling an empty cluster from a backup, by writing its mutations as a client would. */
#pragma once

#include "cluster/node.h"

/* Every shard must be ready. The file is checked to its end before anything is written. */
bool cluster_restore(node *node, const char *path, error *error);
