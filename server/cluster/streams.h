/* The streams of a cluster: for each shard, its log and its snapshots.
 *
 * The description of each names the cluster's number and its count of shards. Streams are made only while the first
 * shard's log is empty, so one that goes missing later is never replaced by an empty one. */
#pragma once

#include "cluster/bus.h"

typedef enum stream_role { STREAM_LOG, STREAM_SNAPSHOTS } stream_role;

label stream_name(const bus *bus, stream_role role, size_t shard);

/* Finds or makes every stream, and sets bus->cluster. If that is set already, the streams must be that cluster's.
 * The error has `not_ready` if another attempt may do better. */
bool streams_open(bus *bus, error *error);

/* The first sequence still in the log of this node's shard. The error is INVALID if another stream has its name. */
bool stream_first_sequence(const bus *bus, uint64_t *first, error *error);

/* Removes what precedes `sequence` from a stream of this node's shard. */
bool stream_trim(const bus *bus, stream_role role, uint64_t sequence, const atomic_bool *cancelled, error *error);
