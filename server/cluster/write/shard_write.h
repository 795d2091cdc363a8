/* Plans: jobs on their way to the shards' logs, and what has come of them in each. */
#pragma once

#include "cluster/rpc/fanout.h"

typedef struct shard_write {
    job *job;
    mutation mutation;         /* decoded, if it is split */
    const uint8_t *row_shards; /* NULL if the job's mutation goes whole to shard 0 */
    const uint8_t *left_out;   /* unless NULL, 1 for each row whose fate a trial has settled */
    bool is_trial;
    uint64_t creation_version, version; /* of the index and the catalog that it was checked against */
    shard_set pending, applied, unknown, refused;
    bool met_drop; /* a shard no longer has that index */
} shard_write;

/* Sends each shard its parts of the plans, in order and as one batch, until none is pending. Each job is then answered:
 * with its outcome, with a refusal if nothing was applied, or with the rows that were not. */
void shard_writes_run(node *node, shard_write *writes, size_t count, deadline deadline);
