/* The one file in a node's data folder, which says which cluster and shard the folder belongs to. */
#pragma once

#include "cluster/cluster.h"

/* Sets *cluster to the stored id, or to 0 if there is no folder or it is new. Refuses the folder of another shard, or
 * of a single server. */
bool node_identity_read(const cluster_options *options, uint64_t *cluster, error *error);

bool node_identity_write(const cluster_options *options, uint64_t cluster, error *error);
