/* What a write must get from shard 0 before it can be partitioned: new fields, and ids for rows that have none.
 *
 * A new or wider field is declared in every shard before any row is sent, yet only rows that apply may change the
 * fields. So a write that needs one, and whose rows may be skipped, first has a trial: its shards apply it and roll it
 * back. */
#pragma once

#include "cluster/write/shard_write.h"

bool write_lacks_ids(const mutation *write);

/* Declares the fields at shard 0, and gives ids, from the arena, to the write's rows that have none. After
 * NOT_FOUND the catalog has changed, and the write may be tried again. */
bool schema_alloc(node *node, shard_write *write, const znear_field *fields, size_t count, arena *arena,
                  deadline deadline, error *error);

bool write_may_skip_values(const mutation *write);

/* Runs the trial. Gives the job the statuses of the rows that did not apply, and marks them in write->left_out. */
bool shard_write_try(node *node, shard_write *write, arena *arena, deadline deadline, error *error);
