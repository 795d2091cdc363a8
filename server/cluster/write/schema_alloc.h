/* What a write must get from shard 0 before it can be split: new fields, and ids for rows that have none. */
#pragma once

#include "cluster/write/shard_write.h"

bool write_lacks_ids(const mutation *write);

/* Declares the fields, and gives ids, from the arena, to the plan's rows that have none. */
bool schema_alloc(node *node, shard_write *write, const znear_field *fields, size_t count, arena *arena,
                  deadline deadline, error *error);

bool write_may_skip_values(const mutation *write);

/* Gives the job the fates of the rows that did not apply, and sets plan->left_out to them. */
bool shard_write_try(node *node, shard_write *write, arena *arena, deadline deadline, error *error);
