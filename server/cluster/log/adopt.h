/* Making a shard's catalog like shard 0's, from a listing of that. The shard may have missed any number of versions, so
 * it goes by what never changes: an index's creation version, and a field's serial. */
#pragma once

#include "cluster/log/shard_state.h"
#include "cluster/log/task.h"

/* The caller holds the schema lock. After a lack of memory it can be called again. */
bool adopt_listing(shard_state *shard_state, const task *task, bytes listing, arena *arena, error *error);
