/* Keeping the shards' catalogs alike.
 *
 * Shard 0's log decides what exists, with which fields, and which ids are given out; its catalog has a version. The
 * others adopt that catalog whole, and never an older one. Whoever makes a change passes it on before answering, and so
 * does any request that finds the shards disagreeing, so a change that a crash left halfway is finished by the first
 * request that could tell. Polytopes are in shard 0 alone. */
#pragma once

#include "cluster/rpc/fanout.h"

/* Appends a listing of this shard's indexes, and sets *version to the catalog's. `name` is one index, EVERY_INDEX, or
 * empty for none. */
bool catalog_sync_list(shard_state *shard_state, znear_text name, bytes *out, uint64_t *version, error *error);

/* Leaves each shard's listing in the body of its call. */
bool catalog_sync_fetch(node *node, shard_call *fanout, shard_set shards, znear_text name, bool stale,
                        deadline deadline, error *error);

/* Brings every shard, and this node, up to shard 0's catalog. With `force`, it is also sent to shards that already have
 * its version, and a widening that some shard's ints have blocked is finished as log/wide_ints.h says. */
bool catalog_sync(node *node, bool force, deadline deadline, error *error);

/* The same, after raising the catalog's version to this one if it is lower. */
bool catalog_sync_advance(node *node, uint64_t version, deadline deadline, error *error);

/* Logs in shard 0 the one entry that has been put in its call. False, with the error, unless it was applied. Sets
 * *result if the shard answered, and else leaves it as it is. */
bool catalog_sync_submit(node *node, shard_call *fanout, rpc_result *result, deadline deadline, error *error);
