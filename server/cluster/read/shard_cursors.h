/* The cursors that the shards hold open for one client's stream. Each reads one snapshot of its shard. */
#pragma once

#include "cluster/read/router.h"

typedef struct shard_cursors {
    stream_source source; /* first, so that stream->source also points at this, and at a struct that starts with this */
    node *node;
    shard_call *fanout;
    int64_t kept_at;
} shard_cursors;

/* Makes call->stream, with a zeroed source of `size` bytes that starts with a shard_cursors. That takes ownership of
 * the fanout. NULL on failure. */
void *shard_cursors_open(node *node, call *call, shard_call *fanout, size_t size, stream_source source, uint64_t credit,
                         uint64_t limit);

/* Fetches the next reply of each of `shards`, and keeps the cursors of the others from being closed as idle. */
bool shard_cursors_pull(shard_cursors *self, shard_set shards, uint64_t credit, const time_budget *time_budget,
                        error *error);

void shard_cursors_free(stream_source *source);
