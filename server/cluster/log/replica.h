/* This node's copy of its shard. The producer thread appends batches to the log, the consumer thread receives the log,
 * and the apply queue applies it.
 *
 * A read needs the node to have received every write that any node had shown when the read arrived, and then to have
 * applied those of the read's index. While it holds a read lease, the first is always so. Otherwise the read waits for
 * a batch that the node began to send after it to come back through the log. An empty batch will do, all the reads
 * that are waiting share one, and an idle node sends one twice a second. */
#pragma once

#include "base/periodic.h"
#include "cluster/log/apply_queue.h"
#include "cluster/log/snapshot_store.h"
#include "cluster/log/submission.h"
#include "write/upkeep.h"

/* Starts as {0}. */
typedef struct replica {
    const nats_client *nats;
    database *database;
    atomic_bool closing;
    shard_state shard_state;
    apply_queue queue;
    snapshot_store snapshots;
    store_reserve reserve;
    thread consumer, producer;
    read_lease lease;
    lease_table leases; /* of the other nodes */

    periodic tidying;
    upkeep upkeep;

    _Atomic uint64_t position;        /* of the latest message received */
    _Atomic int64_t log_time;         /* at that message */
    _Atomic uint64_t log_bytes;       /* logged since a node last claimed a snapshot */
    _Atomic uint64_t undecided_bytes; /* logged since there was last no undecided entry */
    _Atomic int64_t claimed_until;    /* by steady_us(); until then another node is taken to be saving a snapshot */
    _Atomic int64_t owed_since;       /* when it claimed a snapshot that it has not begun to save; or 0 */
    atomic_bool halted;               /* the log is not the one its data came from, and it will follow no further */

    /* By steady_us(), and 0 at first. By `confirmed_at` it had received every write logged before `current_at`. */
    _Atomic int64_t current_at, confirmed_at;
    _Atomic int64_t logged_at; /* when a batch of its own last came back */

    pthread_mutex_t lock; /* guards the members below; it may be taken under the queue's */
    pthread_cond_t wanted, returned, confirmed;
    error unready_reason;    /* the latest reason why the replica is not ready */
    submission_list waiting; /* for the next batch */
    submission_list sent;    /* and still without some results */
    bytes verdicts;          /* entries for the next batch */
    int64_t wanted_at;       /* the latest moment that a reader waits to be current at */
    uint64_t returned_batch; /* the number of this node's latest batch that was received */
} replica;

/* Call replica_stop() whatever this returns. */
bool replica_start(replica *replica, const nats_client *nats, database *database, error *error);
void replica_stop(replica *replica);

/* Whether it was up to date a moment ago. With `stale`, whether it ever was. */
bool replica_is_ready(replica *replica, bool stale, error *error);

/* Whether a read of the index that arrived at `moment`, by steady_us(), may be answered from this node's catalog now.
 * An empty name stands for all indexes. It takes no lock, so event loops may call it. */
bool replica_may_read(const replica *replica, znear_text index, int64_t moment);

/* The same, but it waits for a short write that is under way, as a single server's event loop does. */
bool replica_may_read_soon(replica *replica, znear_text index, int64_t moment);

/* Waits until it may. */
bool replica_catch_up_on(replica *replica, znear_text index, int64_t moment, deadline deadline, error *error);

/* The same for all indexes, so it also waits for slow writes that the read may have no need of. */
static inline bool replica_catch_up(replica *replica, int64_t moment, deadline deadline, error *error) {
    return replica_catch_up_on(replica, (znear_text){0}, moment, deadline, error);
}

/* Logs a run of entries together, waits until they are applied here, and appends their results. The error is
 * OUTCOME_UNKNOWN unless they are certainly not in the log. */
bool replica_submit(replica *replica, bytes entries, bytes *results, error *error);

/* ---- For the other files of log/ ---- */

/* The main functions of the consumer thread and the producer thread. */
void *replica_consume(void *replica);
void *replica_produce(void *replica);

/* Whether to go on waiting for the log, which has not answered since then. */
bool replica_has_patience(const replica *replica, int64_t since);

/* As replica_is_ready(), but it gives no reason and takes no lock. */
bool replica_was_current(const replica *replica, bool stale);

/* Sets the error to why the replica is not ready, and returns false. The caller holds replica->lock. */
bool replica_refuse_unready(const replica *replica, error *error);

void replica_note_unready(replica *replica, const error *unready_reason);
void replica_halt(replica *replica, const error *cause);

/* How much log makes a snapshot worth storing. */
uint64_t replica_snapshot_interval(const replica *replica);

/* Whether it is saving a snapshot, or is about to. A node that cannot begin must not keep the others from it. */
bool replica_has_claim(const replica *replica);

/* A shard's nodes save one at a time, since a full store has room for no more. */
bool replica_wants_snapshot(const replica *replica);
