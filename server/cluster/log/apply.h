/* Applying log entries to a shard's catalog. */
#pragma once

#include "cluster/log/shard_state.h"

/* Applies a run of log entries, and fills `results`. Fails as shard_state_take() does. */
bool apply_log_entries(shard_state *shard_state, uint32_t format, bytes entries, bytes *results, error *error);

/* Pauses after an allocation failed. False if the node is closing. */
bool await_memory(shard_state *shard_state, error *error);
