/* The staged indexes of a restore, in shard 0, which take their names or are dropped all at once. `stage` is how their
 * staged names start. */
#pragma once

#include "cluster/log/shard_state.h"

/* Changes nothing unless there are `count` of them, and no index that is not staged. */
bool restore_stage_publish(shard_state *shard_state, bytes stage, uint64_t count, error *error);

/* With `stage` empty, it drops every staged index. */
void restore_stage_discard(shard_state *shard_state, bytes stage);
