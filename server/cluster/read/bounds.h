/* Pruning a search across shards. If this node's shard has k answers for a point, nothing farther than the last of them
 * can be among the k nearest of all shards, so the others are told that distance. */
#pragma once

#include "cluster/rpc/fanout.h"

/* The k of a request that takes bounds, or 0. */
size_t bounded_k(const Znear__Request *request);

/* Appends the bounds that follow from a shard's reply to the requests for `shards`. */
void bounds_add(shard_call *fanout, shard_set shards, const Znear__Rows *found, size_t k);
