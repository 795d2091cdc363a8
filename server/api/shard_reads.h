/* The reads that a session has under way in the shards of a cluster, for which no thread waits.
 *
 * A cluster sends a short read from the event loop, and leaves it here. Its request stays in the front end's input, and
 * is tried again when the shards have answered. Invariant: the reads belong to the session's next requests, in order
 * and with no gap. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

typedef struct shard_read {
    struct shard_read *next;
    size_t requests; /* more than 1 for a batch */
    size_t bytes;    /* about what it holds once it has ended */
    int64_t began;
    atomic_bool ended;                     /* is set from any thread, which then wakes the session */
    void (*free)(struct shard_read *read); /* also cancels it */
} shard_read;

/* Starts as {0}. */
typedef struct shard_reads {
    shard_read *first, *last;
    size_t count, bytes;
} shard_reads;

void shard_reads_add(shard_reads *reads, shard_read *read);

/* These free what they drop. */
void shard_reads_drop_first(shard_reads *reads);
void shard_reads_drop_all(shard_reads *reads);

/* Whether the session's next request must wait. */
static inline bool shard_reads_block(const shard_reads *reads) {
    return reads->first != NULL && !reads->first->ended;
}

/* Whether a read is under way, and the request after the last may be sent too. */
static inline bool shard_reads_take_more(const shard_reads *reads) {
    enum { MOST_READS = 32, MOST_BYTES = 512 << 10 };

    return reads->count > 0 && reads->count < MOST_READS && reads->bytes < MOST_BYTES;
}
