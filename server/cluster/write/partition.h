/* Which shard a point lives in, and each shard's part of a write. */
#pragma once

#include "cluster/node.h"

size_t shard_of(znear_ids ids, size_t row, size_t shards);

/* Returns the shard of each row of a valid write, or NULL with arena->failed. Rows without ids count as shard 0's. Sets
 * *touched to the shards that have a part in the write, at least one. */
uint8_t *partition_rows(const mutation *write, size_t shards, arena *arena, shard_set *touched);

/* Makes the shard's part, which borrows from the write and the arena. False with arena->failed. */
bool partition_extract(const mutation *write, const uint8_t *row_shards, size_t shard, arena *arena, mutation *part);
