#include "cluster/log/replica.h"

static const int64_t READY_FOR = SECONDS(3), GIVE_UP_AFTER = SECONDS(20), SHORT_WRITE = MILLISECONDS(2);

/* ---- Readiness ---- */

void replica_note_unready(replica *replica, const error *unready_reason) {
    pthread_mutex_lock(&replica->lock);
    if (!replica->halted) replica->unready_reason = *unready_reason;
    pthread_mutex_unlock(&replica->lock);
}

void replica_halt(replica *replica, const error *cause) {
    replica_note_unready(replica, cause);
    if (!atomic_exchange(&replica->halted, true) && !replica->closing)
        log_at(LEVEL_ERROR, "this node has stopped following its shard: %s", cause->message);
}

bool replica_has_patience(const replica *replica, int64_t since) {
    return !replica->closing && !replica->halted && steady_us() - since < GIVE_UP_AFTER;
}

bool replica_was_current(const replica *replica, bool stale) {
    int64_t current_at = replica->current_at;
    return current_at != 0 && (stale || (!replica->halted && steady_us() - current_at < READY_FOR));
}

bool replica_refuse_unready(const replica *replica, error *error) {
    const char *unready_reason = replica->unready_reason.message;
    return FAIL_FOR_NOW(error, "this node of shard %zu is not ready: %s", replica->nats->options->shard,
                        *unready_reason != '\0' ? unready_reason : "it is behind the log, or cut off from it");
}

bool replica_is_ready(replica *replica, bool stale, error *error) {
    if (replica_was_current(replica, stale)) return true;
    pthread_mutex_lock(&replica->lock);
    replica_refuse_unready(replica, error);
    pthread_mutex_unlock(&replica->lock);
    return false;
}

/* ---- Reading ---- */

/* A time by which every write that any node had shown at `moment` was due here; 0 if none is known yet. */
static int64_t all_due_by(const replica *replica, int64_t moment) {
    if (replica->halted) return 0;
    if (!read_lease_is_held(&replica->lease)) return replica->current_at > moment ? replica->confirmed_at : 0;
    int64_t held_since = replica->lease.held_since;
    return MAX(moment, held_since);
}

bool replica_may_read(const replica *replica, znear_text index, int64_t moment) {
    int64_t due_by = all_due_by(replica, moment);
    return due_by != 0 && due_by < apply_queue_due_since(&replica->queue, index);
}

/* The wait counts from when the write became due, so one that drags on holds up a loop only once. */
bool replica_may_read_soon(replica *replica, znear_text index, int64_t moment) {
    int64_t due_by = all_due_by(replica, moment);
    if (due_by == 0) return false;
    int64_t due_since = apply_queue_due_since(&replica->queue, index);
    return due_by < due_since || apply_queue_await(&replica->queue, index, due_by, due_since + SHORT_WRITE);
}

/* Returns as all_due_by() does, after asking the log and waiting briefly. */
static int64_t await_confirmation(replica *replica, int64_t moment) {
    pthread_mutex_lock(&replica->lock);
    replica->wanted_at = MAX(replica->wanted_at, moment);
    pthread_cond_signal(&replica->wanted);
    if (all_due_by(replica, moment) == 0) wait_briefly(&replica->confirmed, &replica->lock);
    pthread_mutex_unlock(&replica->lock);
    return all_due_by(replica, moment);
}

bool replica_catch_up_on(replica *replica, znear_text index, int64_t moment, deadline deadline, error *error) {
    if (replica_may_read(replica, index, moment)) return true;
    for (int64_t due_by = all_due_by(replica, moment);
         deadline_check(deadline, error) && replica_is_ready(replica, false, error);) {
        if (due_by == 0) due_by = await_confirmation(replica, moment);
        if (due_by != 0 && apply_queue_await(&replica->queue, index, due_by, steady_us() + MILLISECONDS(50)))
            return true;
    }
    return false;
}

/* ---- Snapshots and upkeep ---- */

/* Waiting for the log to match the snapshot at most doubles the bytes stored. */
uint64_t replica_snapshot_interval(const replica *replica) {
    return MAX(replica->nats->options->snapshot_after, replica->snapshots.latest_bytes);
}

bool replica_has_claim(const replica *replica) {
    int64_t owed_since = replica->owed_since;
    return (owed_since != 0 && steady_us() - owed_since < SECONDS(10)) || replica->snapshots.saving;
}

bool replica_wants_snapshot(const replica *replica) {
    bool is_due = replica->log_bytes >= replica_snapshot_interval(replica) || replica->reserve.wants_snapshot;
    return is_due && replica->owed_since == 0 && !replica->snapshots.saving && steady_us() >= replica->claimed_until;
}

/* By the log's time and not the clock's, so that nothing is reclaimed that a later write could still revive. */
static bool tidy(void *context) {
    replica *replica = context;
    replica->upkeep.reclaim_until = apply_queue_earliest_time(&replica->queue, replica->log_time);
    return replica->upkeep.reclaim_until != 0 && upkeep_step(&replica->upkeep);
}

static void begin_replacing(void *context) {
    replica *replica = context;
    apply_queue_discard(&replica->queue);
    periodic_stop(&replica->tidying);
}

static void end_replacing(void *context) {
    replica *replica = context;
    error error;
    lease_table_note_gap(&replica->leases);
    apply_queue_resume(&replica->queue);
    if (!periodic_start(&replica->tidying, &error)) replica_halt(replica, &error);
}

/* ---- For the apply queue ---- */

static void deliver(void *context, const task *task, bytes results) {
    replica *replica = context;
    pthread_mutex_lock(&replica->lock);
    submissions_deliver(&replica->sent, task, results);
    pthread_mutex_unlock(&replica->lock);
}

static void propose(void *context, const task *task) {
    replica *replica = context;
    pthread_mutex_lock(&replica->lock);
    verdict_append(&replica->verdicts, &(verdict){task->batch->position, task->first, *task->verdict});
    if (replica->verdicts.failed) bytes_release(&replica->verdicts); /* They are proposed again. */
    pthread_mutex_unlock(&replica->lock);
    pthread_cond_signal(&replica->wanted);
}

static void halt(void *replica, const error *cause) {
    replica_halt(replica, cause);
}

/* ---- Starting and stopping ---- */

bool replica_start(replica *replica, const nats_client *nats, database *database, error *error) {
    replica->nats = nats;
    replica->database = database;
    TAILQ_INIT(&replica->waiting);
    TAILQ_INIT(&replica->sent);
    replica->snapshots.nats = nats;
    replica->snapshots.closing = &replica->closing;
    replica->queue.shard_state = &replica->shard_state;
    replica->queue.leases = &replica->leases;
    replica->queue.handlers = (apply_handlers){replica, deliver, propose, halt};
    replica->upkeep.catalog = &database->catalog;
    replica->upkeep.guard = (upkeep_guard){&replica->queue, apply_queue_begin_upkeep, apply_queue_end_upkeep};
    replica->tidying = (periodic){tidy, replica};
    database->stages.latest = (stage_id){.server = nats->node, .shard = nats->options->shard};
    shard_state_init(&replica->shard_state, &database->catalog, nats->options->shard, &replica->closing);
    replica->shard_state.replacing = (replacement_handlers){replica, begin_replacing, end_replacing};
    lease_table_start(&replica->leases, nats, apply_queue_wake, &replica->queue);
    return apply_queue_start(&replica->queue, error) && periodic_start(&replica->tidying, error) &&
           thread_start(&replica->consumer, replica_consume, replica, error) &&
           thread_start(&replica->producer, replica_produce, replica, error);
}

void replica_stop(replica *replica) {
    if (replica->nats == NULL) return;
    pthread_mutex_lock(&replica->lock);
    replica->closing = true;
    pthread_cond_signal(&replica->wanted);
    pthread_mutex_unlock(&replica->lock);
    thread_join(&replica->producer);
    thread_join(&replica->consumer);
    lease_table_stop(&replica->leases);
    apply_queue_stop(&replica->queue);
    periodic_stop(&replica->tidying);
    snapshot_store_finish(&replica->snapshots);
    shard_state_destroy(&replica->shard_state);
    bytes_release(&replica->verdicts);
}
