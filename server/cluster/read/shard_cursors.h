/* The streams that the shards hold open for one client's stream. Each reads one snapshot of its shard. */
#pragma once

#include "cluster/read/router.h"

typedef struct shard_cursors {
    stream_source source; /* first, so that the stream's pointer is one to this, and to what this is first in */
    node *node;
    shard_call *fanout;
    int64_t kept_at;
} shard_cursors;

/* Makes call->stream, with a zeroed source of `size` bytes that starts with these and takes the errands. NULL on
 * failure.
 */
void *shard_cursors_open(node *node, call *call, shard_call *fanout, size_t size, stream_source source, uint64_t credit,
                         uint64_t limit);

/* Replaces those shards' replies with their next, and keeps the others' streams from being taken for idle. */
bool shard_cursors_pull(shard_cursors *self, shard_set shards, uint64_t credit, const time_budget *time_budget,
                        error *error);

void shard_cursors_free(stream_source *source);
