#include "cluster/log/replica.h"

static const int64_t READY_FOR = SECONDS(3);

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

bool replica_may_read(const replica *replica, znear_text index, int64_t moment) {
    (void)index;
    return replica->current_at > moment;
}

bool replica_catch_up_on(replica *replica, znear_text index, int64_t moment, deadline deadline, error *error) {
    if (replica_may_read(replica, index, moment)) return true;
    bool good = true;
    pthread_mutex_lock(&replica->lock);
    replica->wanted_at = MAX(replica->wanted_at, moment);
    pthread_cond_signal(&replica->wanted);
    while (replica->current_at <= moment &&
           (good = deadline_check(deadline, error) &&
                   (replica_was_current(replica, false) || replica_refuse_unready(replica, error))))
        wait_briefly(&replica->finished, &replica->lock);
    pthread_mutex_unlock(&replica->lock);
    return good;
}

bool replica_wants_snapshot(const replica *replica) {
    /* Waiting for the log to match the snapshot at most doubles the bytes stored. */
    return replica->log_bytes >= MAX(replica->nats->options->snapshot_after, replica->snapshots.latest_bytes) &&
           !replica->snapshots.saving;
}

/* ---- Starting and stopping ---- */

bool replica_start(replica *replica, const nats_client *nats, database *database, error *error) {
    replica->nats = nats;
    replica->database = database;
    replica->last = &replica->first;
    replica->snapshots.nats = nats;
    replica->snapshots.closing = &replica->closing;
    database->stages.latest = (stage_id){.server = nats->node, .shard = nats->options->shard};
    shard_state_init(&replica->shard_state, &database->catalog, &replica->closing);
    return thread_start(&replica->consumer, replica_consume, replica, error) &&
           thread_start(&replica->producer, replica_produce, replica, error);
}

void replica_stop(replica *replica) {
    pthread_mutex_lock(&replica->lock);
    replica->closing = true;
    pthread_cond_signal(&replica->wanted);
    pthread_mutex_unlock(&replica->lock);
    thread_join(&replica->producer);
    thread_join(&replica->consumer);
    snapshot_store_finish(&replica->snapshots);
    shard_state_destroy(&replica->shard_state);
    bytes_release(&replica->results);
}
