/* This node's copy of its shard: the consumer thread applies the log, and the producer thread appends batches to it.
 *
 * A node learns that it is up to date in one way only: a batch that it began to send at some moment comes back through
 * the log. It then has every write acknowledged before that moment. An empty batch serves a read, all the reads that
 * are waiting share one, and an idle node sends one twice a second. No clocks are compared. */
#pragma once

#include "cluster/log/snapshot_store.h"
#include "write/database.h"

typedef struct submission submission;

/* Starts as {0}. */
typedef struct replica {
    const nats_client *nats;
    database *database;
    atomic_bool closing;
    shard_state shard_state; /* only the consumer thread changes it */
    snapshot_store snapshots;
    thread consumer, producer;
    _Atomic uint64_t position;  /* of the latest message applied */
    _Atomic uint64_t log_bytes; /* logged since a node last claimed a snapshot */
    _Atomic int64_t current_at; /* it has every write acknowledged before this; by steady_us(), and 0 at first */
    atomic_bool halted;         /* the log is not the one its data came from, and it will follow no further */

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t wanted, returned, finished;
    error unready_reason; /* the latest reason why the replica is not ready */
    submission *first, **last;
    int64_t wanted_at;       /* the latest moment that a reader waits to be current at */
    uint64_t returned_batch; /* the number of this node's latest batch that was applied */
    bytes results;           /* of that batch */
} replica;

/* Call replica_stop() whatever this returns. */
bool replica_start(replica *replica, const nats_client *nats, database *database, error *error);
void replica_stop(replica *replica);

/* Whether it was up to date a moment ago. With `stale`, whether it ever was. */
bool replica_is_ready(replica *replica, bool stale, error *error);

/* Whether a read of the index that arrived at `moment`, by steady_us(), may be answered from this node's catalog now.
 * An empty name stands for all indexes. It takes no lock, so event loops may call it. */
bool replica_may_read(const replica *replica, znear_text index, int64_t moment);

/* Waits until it may. */
bool replica_catch_up_on(replica *replica, znear_text index, int64_t moment, deadline deadline, error *error);

/* The same for all indexes, so it also waits for slow writes that the read may have no need of. */
static inline bool replica_catch_up(replica *replica, int64_t moment, deadline deadline, error *error) {
    return replica_catch_up_on(replica, (znear_text){0}, moment, deadline, error);
}

/* Logs a run of entries together, waits until they are applied here, and appends their results. The error is
 * OUTCOME_UNKNOWN unless they are certainly not in the log. */
bool replica_submit(replica *replica, bytes entries, bytes *results, error *error);

/* ---- For consumer.c and producer.c ---- */

/* The main functions of the consumer thread and the producer thread. */
void *replica_consume(void *replica);
void *replica_produce(void *replica);

/* As replica_is_ready(), but it gives no reason and takes no lock. */
bool replica_was_current(const replica *replica, bool stale);

/* Sets the error to why the replica is not ready, and returns false. The caller holds replica->lock. */
bool replica_refuse_unready(const replica *replica, error *error);

void replica_note_unready(replica *replica, const error *unready_reason);
void replica_halt(replica *replica, const error *cause);
bool replica_wants_snapshot(const replica *replica);
