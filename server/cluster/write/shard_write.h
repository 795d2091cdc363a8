/* A job on its way to the logs of its shards, and its outcome so far in each. */
#pragma once

#include "cluster/rpc/fanout.h"

typedef struct shard_write {
    job *job;
    mutation mutation;         /* the job's, decoded; set only if the write is partitioned */
    const uint8_t *row_shards; /* the shard of each row; NULL if the job's mutation goes whole to shard 0 */
    const uint8_t *left_out;   /* unless NULL, 1 for each row that a trial found would not apply */
    bool is_trial;
    uint64_t creation_version, version; /* of the index and the catalog that it was checked against */
    shard_set pending, applied, unknown, refused;
    bool met_drop; /* a shard no longer has that index under that name, or may not have those fields */
    bool is_void;  /* the index is gone from every shard, with whatever the write did to it */
} shard_write;

/* Sends each shard its parts of the writes, in order and as one batch, until none is pending. Each job then has its
 * outcome, a refusal if nothing was applied, or an error that lists the rows that were not. */
void shard_writes_run(node *node, shard_write *writes, size_t count, deadline deadline);
