/* Applying log entries to a shard's catalog. */
#pragma once

#include "cluster/log/shard_state.h"
#include "cluster/log/task.h"
#include "cluster/log/tentative.h"

/* Applies the task's entries, and fills `results` if they are this node's own. `verdicts` is NULL unless it is
 * undecided. False if this release cannot read an entry, or if the node closed while it waited for memory. */
bool apply_task(shard_state *shard_state, const task *task, const verdict_source *verdicts, arena *arena,
                bytes *results, error *error);

/* Pauses after an allocation failed. False if the node is closing. */
bool await_memory(shard_state *shard_state, error *error);
