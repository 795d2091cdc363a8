/* Reads a shard's log in order, and hands its batches to the apply queue. NATS may skip or repeat messages as servers
 * fail, and silently starts later when asked for one that is trimmed, so every sequence is checked here. */
#include <inttypes.h>

#include "cluster/log/replica.h"
#include "cluster/nats/streams.h"
#include "write/clock_sync.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    POLL_MS = 100,
    CLOCK_SLACK_MS = 5000,
    COST_OF_MESSAGE = 128
}; /* COST_OF_MESSAGE is the bytes that a message takes beside its data. */

static const int64_t SILENCE = MILLISECONDS(1500); /* three of the node's own heartbeats */
static const int64_t FIRST_SNAPSHOT_PATIENCE = MILLISECONDS(100);

typedef struct log_consumer {
    replica *replica;
    shard_state *shard_state;
    natsSubscription *subscription;
    int64_t last_heard;
    int64_t ready_since; /* the node has followed the log without a break since then, by steady_us() */
    int64_t next_sweep;
    bool met_gap;
    uint64_t claimant; /* the node that `claimed_until` is about */
    int64_t next_snapshot_try, snapshot_patience;
} log_consumer;

static void unsubscribe(log_consumer *self) {
    nats_unsubscribe(self->replica->nats, self->subscription);
    self->subscription = NULL;
}

static bool load_snapshot_if_behind(log_consumer *self, error *error) {
    replica *replica = self->replica;
    uint64_t first;
    if (!jetstream_first_sequence(replica->nats, &first, error)) {
        if (error->code == CODE(INVALID)) replica_halt(replica, error);
        return false;
    }
    uint64_t position = self->shard_state->progress.position;
    if ((position == 0 || first > position + 1 || self->met_gap) &&
        !snapshot_store_load_newer(&replica->snapshots, self->shard_state, error))
        return false;
    if (self->shard_state->progress.position != position) replica->log_bytes = 0;
    replica->log_time = self->shard_state->progress.time;
    replica->position = position = self->shard_state->progress.position;
    return first <= position + 1 ||
           FAIL_FOR_NOW(error, "the log starts at message %" PRIu64 ", and no snapshot reaches that far", first);
}

/* Subscribes from the latest message received, not the next, to check that the log still has the same one there. */
static bool subscribe(log_consumer *self, error *error) {
    const nats_client *nats = self->replica->nats;
    if (!load_snapshot_if_behind(self, error)) return false;
    nats_name stream = jetstream_name(nats, JETSTREAM_LOG, nats->options->shard);
    jsSubOptions options;
    jsSubOptions_Init(&options);
    options.Stream = stream.text;
    jsConsumerConfig *config = &options.Config;
    config->DeliverPolicy = js_DeliverByStartSequence;
    config->OptStartSeq = MAX(self->shard_state->progress.position, 1);
    config->AckPolicy = js_AckNone;
    config->MaxDeliver = 1;
    config->FlowControl = true;
    config->Heartbeat = SECONDS(5) * 1000;
    config->InactiveThreshold = SECONDS(5) * 1000;
    config->Replicas = 1;
    config->MemoryStorage = true;
    nats_session *session = nats_hold(nats);
    natsStatus status =
        js_SubscribeSync(&self->subscription, session->jetstream,
                         cluster_subject(nats, "log.%zu.*", nats->options->shard).text, NULL, &options, NULL);
    nats_release(session);
    self->last_heard = steady_us();
    if (status != NATS_OK) self->subscription = NULL;
    return check_nats(status, "read the log", error);
}

/* Another node's claim stands until it logs a batch that does not keep it, or falls silent. */
static void note_claimant(log_consumer *self, const piece_head *head) {
    replica *replica = self->replica;
    int64_t now = steady_us();
    if (head->sender != self->claimant && now < replica->claimed_until) return;
    self->claimant = head->sender;
    replica->claimed_until = head->flags & (BATCH_CLAIMS_SNAPSHOT | BATCH_KEEPS_CLAIM) ? now + 2 * SILENCE : 0;
}

static void follow_claim(log_consumer *self, bool own) {
    replica *replica = self->replica;
    if (!own && !replica_has_claim(replica)) replica->owed_since = 0;
    if (own && replica_wants_snapshot(replica)) {
        replica->owed_since = steady_us();
        self->snapshot_patience = FIRST_SNAPSHOT_PATIENCE;
    }
    /* Another node takes this snapshot, so use the log's growth as an estimate of its size. */
    if (!own) replica->snapshots.latest_bytes = replica->log_bytes;
    replica->log_bytes = 0;
    replica->reserve.wants_snapshot = false;
}

/* A snapshot needs all that was received to be applied. Nothing is received meanwhile, which holds up the other nodes,
 * so it waits only briefly at first. */
static void start_owed_snapshot(log_consumer *self) {
    replica *replica = self->replica;
    int64_t now = steady_us();
    if (replica->owed_since == 0 || replica->queue.undecided_count > 0 || now < self->next_snapshot_try) return;
    if (apply_queue_await_empty(&replica->queue, now + self->snapshot_patience)) {
        snapshot_store_start_saving(&replica->snapshots, self->shard_state);
        replica->owed_since = 0;
    } else {
        self->next_snapshot_try = now + 4 * self->snapshot_patience;
        self->snapshot_patience = MIN(2 * self->snapshot_patience, SECONDS(1));
    }
}

/* Takes over the entries. The acknowledgement also goes to a node that has just started, and with every heartbeat, in
 * case one was lost. */
static bool finish_batch(log_consumer *self, const piece_head *head, bytes entries, error *error) {
    replica *replica = self->replica;
    const log_progress *progress = &self->shard_state->progress;
    bool own = head->sender == replica->nats->node, asks = head->flags & BATCH_ASKS_FOR_LEASE;
    if (!own) lease_table_note_batch(&replica->leases, head->sender, progress->position, asks);
    received_batch batch = {0, entries, head->format, progress->position, progress->time, own ? head->batch : 0};
    if (entries.size == 0)
        bytes_release(&entries);
    else if (!apply_queue_add(&replica->queue, batch, error))
        return false;
    if ((head->total > 0 || own || !asks) && replica->current_at != 0)
        lease_table_acknowledge(&replica->leases, progress->position);
    if (!own) note_claimant(self, head);
    if (head->flags & BATCH_CLAIMS_SNAPSHOT) follow_claim(self, own);
    return true;
}

static void note_progress(log_consumer *self, uint64_t own_batch, size_t size) {
    replica *replica = self->replica;
    replica->undecided_bytes = replica->queue.undecided_count > 0 ? replica->undecided_bytes + size : 0;
    replica->log_time = self->shard_state->progress.time;
    pthread_mutex_lock(&replica->lock);
    if (own_batch != 0) replica->returned_batch = own_batch;
    replica->position = self->shard_state->progress.position;
    pthread_mutex_unlock(&replica->lock);
    pthread_cond_signal(&replica->returned);
}

static bool receive_message(log_consumer *self, const natsMsg *message, uint64_t checksum, int64_t stored_ms,
                            error *error) {
    piece_head head;
    bytes piece, entries;
    bool finished;
    if (!message_open(message, &head, sizeof head, &piece))
        return FAIL(error, UNSUPPORTED, "the log has a message that is not znear's");
    int64_t lead_ms = head.time - stored_ms;
    if (lead_ms > CLOCK_SLACK_MS && head.sender == self->replica->nats->node)
        return FAIL(error, UNAVAILABLE,
                    "this node's clock is %" PRId64 " s ahead of NATS's; set both right and restart it",
                    lead_ms / 1000);
    head.time = MIN(head.time,
                    stored_ms + CLOCK_SLACK_MS); /* Otherwise one node with a fast clock would expire points on all. */
    if (!shard_state_take(self->shard_state, &head, &piece, &finished, &entries, error)) return false;
    self->shard_state->progress.checksum = checksum;
    self->shard_state->progress.position++;
    self->replica->log_bytes += piece.size + COST_OF_MESSAGE;
    self->met_gap = false;
    if (finished && !finish_batch(self, &head, entries, error)) return false;
    note_progress(self, finished && head.sender == self->replica->nats->node ? head.batch : 0, piece.size);
    return true;
}

static void take_message(log_consumer *self, natsMsg *message) {
    const log_progress *progress = &self->shard_state->progress;
    jsMsgMetaData *about = NULL;
    error error;
    if (natsMsg_GetMetaData(&about, message) != NATS_OK)
        return; /* If that was a message of the log, the next one shows a gap. */
    uint64_t sequence = about->Sequence.Stream;
    int64_t stored_ms = about->Timestamp / 1000000;
    uint64_t checksum = XXH3_64bits(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    jsMsgMetaData_Destroy(about);
    if (sequence > progress->position + 1) {
        set_error(&error, CODE(UNAVAILABLE), "the log jumps from message %" PRIu64 " to %" PRIu64, progress->position,
                  sequence);
        replica_note_unready(self->replica, &error);
        unsubscribe(self);
        if (self->met_gap) pause_briefly();
        self->met_gap = true;
    } else if (sequence == progress->position && checksum != progress->checksum) {
        set_error(&error, CODE(UNAVAILABLE), "message %" PRIu64 " of the log has changed", sequence);
        replica_halt(self->replica, &error);
    } else if (sequence > progress->position && !receive_message(self, message, checksum, stored_ms, &error)) {
        replica_halt(self->replica, &error);
    }
}

/* A node's heartbeats go to its own shard's log, so only that shard's nodes can judge it. After an outage of the log
 * all have been silent, and must be given the time to speak again. */
static bool node_has_ended(void *context, stage_id stage) {
    enum { SILENCE_MS = 10000 };

    const log_consumer *self = context;
    return stage.shard == self->replica->nats->options->shard &&
           steady_us() - self->ready_since > MILLISECONDS(SILENCE_MS) / 2 &&
           shard_state_silence_ms(self->shard_state, stage.server) > SILENCE_MS;
}

static void sweep_stages(log_consumer *self) {
    int64_t now = steady_us();
    bool is_ready = replica_was_current(self->replica, false);
    if (!is_ready || now - self->next_sweep > SILENCE) self->ready_since = now;
    if (now < self->next_sweep) return;
    self->next_sweep = now + MILLISECONDS(500);
    if (is_ready) database_sweep(self->replica->database, (stage_judge){node_has_ended, self});
}

static void poll_log(log_consumer *self) {
    natsMsg *message = NULL;
    if (!apply_queue_await_room(&self->replica->queue)) {
        self->last_heard = steady_us();
        return;
    }
    natsStatus status = natsSubscription_NextMsg(&message, self->subscription, POLL_MS);
    if (status == NATS_OK) {
        take_message(self, message);
        self->last_heard = steady_us();
    }
    natsMsg_Destroy(message);
    if (status != NATS_OK && (status != NATS_TIMEOUT || steady_us() - self->last_heard > SILENCE)) unsubscribe(self);
    start_owed_snapshot(self);
    follow_system_clock();
    sweep_stages(self);
}

void *replica_consume(void *context) {
    replica *replica = context;
    log_consumer self = {replica, &replica->shard_state};
    while (!replica->closing && !replica->halted) {
        error error;
        if (self.subscription != NULL) {
            poll_log(&self);
        } else if (!subscribe(&self, &error)) {
            replica_note_unready(replica, &error);
            pause_briefly();
        }
    }
    unsubscribe(&self);
    return NULL;
}
