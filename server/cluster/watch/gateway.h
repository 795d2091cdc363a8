/* A gateway: one reader's watches of several shards, as a watch_source.
 *
 * It has a link to one node of each shard, where a feed runs that shard's part of every watch. Replies are taken from
 * the links only as the reader asks for events, so the backlog of a slow reader builds up in the shards' watchers, and
 * ends there with LIMIT. If a link breaks, all the watches end, and the next one connects anew. */
#pragma once

#include "api/watch_source.h"
#include "cluster/node.h"
#include "cluster/watch/basis.h"

/* The database's backend is a node. */
watch_source_maker gateway_new;

bool gateway_is_connected(watch_source *gateway);

/* Waits while it finds the nodes. */
bool gateway_connect(watch_source *gateway, error *error);

/* Opens a checked request's watch on every shard. The gateway is connected. `k` is as watch_check_request() sets it. */
bool gateway_add(watch_source *gateway, const Znear__Request *request, row_shape shape, size_t k, watch_basis basis,
                 error *error);

/* Once next() has been called until the flush is over, it has given the events of every write that was acknowledged
 * before the flush began, or has begun to end the watches. One flush at a time, and only while it has watches. */
void gateway_begin_flush(watch_source *gateway);
bool gateway_is_flushing(const watch_source *gateway);
