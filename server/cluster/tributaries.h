/* The streams that the shards hold open for one client's stream. Each reads one snapshot of its shard. */
#pragma once

#include "cluster/gather.h"

typedef struct tributaries {
    stream_source source; /* first, so that the stream's pointer is one to this, and to what this is first in */
    node *node;
    errand *errands;
    int64_t kept_at;
} tributaries;

/* Makes call->stream, with a zeroed source of `size` bytes that starts with these and takes the errands. NULL on
 * failure.
 */
void *tributaries_open(node *node, call *call, errand *errands, size_t size, stream_source source, uint64_t credit,
                       uint64_t limit);

/* Replaces those shards' replies with their next, and keeps the others' streams from being taken for idle. */
bool tributaries_pull(tributaries *self, shard_set shards, uint64_t credit, const time_budget *time_budget,
                      error *error);

void tributaries_free(stream_source *source);
