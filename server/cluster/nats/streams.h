/* The JetStream streams of a cluster: for each shard, its log and its snapshots.
 *
 * The description of each names the cluster's id and its count of shards. Streams are made only while the first shard's
 * log is empty, so one that goes missing later is never replaced by an empty one. */
#pragma once

#include "cluster/nats/connection.h"

typedef enum jetstream_role { JETSTREAM_LOG, JETSTREAM_SNAPSHOTS } jetstream_role;

nats_name jetstream_name(const nats_client *nats, jetstream_role role, size_t shard);

/* Finds or makes every stream, and sets nats->cluster. If that is set already, the streams must be that cluster's. The
 * error has `not_ready` if a retry may succeed. */
bool jetstream_open(nats_client *nats, error *error);

/* The first sequence still in the log of this node's shard. The error is INVALID if another stream has its name. */
bool jetstream_first_sequence(const nats_client *nats, uint64_t *first, error *error);

/* The last sequence in that log, from a leader that a majority of its copies has just answered. */
bool jetstream_last_sequence(const nats_client *nats, uint64_t *last, error *error);

/* Whether a message was refused for lack of room, and so is not stored. */
static inline bool jetstream_is_full(jsErrCode code) {
    return code == JSAccountResourcesExceededErr || code == JSInsufficientResourcesErr ||
           code == JSStorageResourcesExceededErr || code == JSStreamStoreFailedErr;
}

/* Removes what precedes `sequence` from a stream of this node's shard. */
bool jetstream_trim(const nats_client *nats, jetstream_role role, uint64_t sequence, const atomic_bool *cancelled,
                    error *error);

/* Removes one message from a stream of this node's shard, unless it is gone. */
bool jetstream_remove(const nats_client *nats, jetstream_role role, uint64_t sequence, error *error);

/* One more stream, for all shards, only takes up room; see store_reserve.h. Counting its messages makes it if it is
 * missing. */
bool jetstream_reserve_count(const nats_client *nats, uint64_t *count, error *error);
bool jetstream_reserve_add(const nats_client *nats, const bytes *piece, jsErrCode *code, error *error);
bool jetstream_reserve_keep(const nats_client *nats, uint64_t count, error *error);
