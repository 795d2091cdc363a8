/* Appends to the shard's log with group commit: submissions queue up, and one thread sends them a batch at a time. Each
 * batch that comes back confirms that the node is current, and renews its read lease. */
#include <inttypes.h>

#include "cluster/log/replica.h"
#include "cluster/nats/streams.h"

enum { BATCH_BYTES = 4 << 20, RECEIPT_WAIT_MS = 1000, LAST_RECEIPT_WAIT_MS = 100 };

static const int64_t HEARTBEAT = MILLISECONDS(500), RETRY_FULL_LOG = SECONDS(1);

typedef struct log_producer {
    replica *replica;
    uint64_t batches; /* sent so far */
    bool may_ask;     /* the latest batch came back in time for a lease, so the next asks for one */
    bool has_asked;   /* the latest batch did */
    int64_t full_at;  /* when NATS last refused a message for lack of room; 0 if it has taken one since */
} log_producer;

typedef struct log_batch {
    piece_head head;
    bytes entries, message;
    int64_t started;
    lease_time asked_at;
    uint64_t sequence; /* of its latest piece */
    bool grows;
    bool was_cut_short; /* by a full store, before its last piece was sent */
} log_batch;

/* ---- Confirming that the node is current ---- */

/* Waits until the consumer has received this message, or has skipped it by loading a snapshot. If no write depends on
 * that, it waits for as long as the consumer makes progress. */
static bool await_position(replica *replica, uint64_t sequence, bool has_writes) {
    pthread_mutex_lock(&replica->lock);
    uint64_t position = replica->position;
    for (int64_t since = steady_us(); replica->position < sequence && replica_has_patience(replica, since);) {
        wait_briefly(&replica->returned, &replica->lock);
        if (replica->position != position && !has_writes) {
            position = replica->position;
            since = steady_us();
        }
    }
    pthread_mutex_unlock(&replica->lock);
    return replica->position >= sequence;
}

/* The node has received every write that was logged before `moment`. */
static void confirm(replica *replica, int64_t moment) {
    if (replica->current_at == 0 && !apply_queue_begin_serving(&replica->queue)) return;
    pthread_mutex_lock(&replica->lock);
    if (!replica->halted) replica->unready_reason.message[0] = '\0';
    replica->confirmed_at = steady_us();
    replica->current_at = MAX(replica->current_at, moment);
    pthread_mutex_unlock(&replica->lock);
    pthread_cond_broadcast(&replica->confirmed);
}

/* While the log takes no message, reads go by where its leader says that it ends. */
static void confirm_by_asking(replica *replica) {
    int64_t start = steady_us();
    uint64_t last;
    error error;
    if (!jetstream_last_sequence(replica->nats, &last, &error)) {
        replica_note_unready(replica, &error);
        pause_briefly();
    } else if (await_position(replica, last, false)) {
        confirm(replica, start);
    }
}

/* ---- Sending ---- */

static bool has_returned(replica *replica, const log_batch *batch) {
    pthread_mutex_lock(&replica->lock);
    bool returned = replica->returned_batch == batch->head.batch;
    pthread_mutex_unlock(&replica->lock);
    return returned;
}

/* `before` is the latest message that the node had when it asked. */
static void check_not_behind(replica *replica, uint64_t last, uint64_t before) {
    error error;
    if (last >= before) return;
    set_error(&error, CODE(UNAVAILABLE), "the log has gone back from message %" PRIu64 " to %" PRIu64, before, last);
    replica_halt(replica, &error);
}

typedef enum publish_outcome { PUBLISHED, LOG_IS_FULL, UNCONFIRMED } publish_outcome;

/* PUBLISHED once a quorum has the message. */
static publish_outcome publish(replica *replica, log_batch *batch, int wait_ms) {
    const bytes *message = &batch->message;
    const nats_client *nats = replica->nats;
    jsPubAck *receipt = NULL;
    jsErrCode code = 0;
    error error;
    uint64_t position = replica->position;
    nats_session *session = nats_hold(nats);
    natsStatus status =
        js_Publish(&receipt, session->jetstream, cluster_subject(nats, "log.%zu.batch", nats->options->shard).text,
                   message->data, (int)message->size, &(jsPubOptions){.MaxWait = wait_ms}, &code);
    nats_release(session);
    if (!check_nats(status, "add to the log", &error)) {
        bool is_full = store_reserve_note_refusal(&replica->reserve, code);
        if (is_full) (void)FAIL_FOR_NOW(&error, "JetStream's store is full");
        replica_note_unready(replica, &error);
        return is_full ? LOG_IS_FULL : UNCONFIRMED;
    }
    check_not_behind(replica, receipt->Sequence - 1, position);
    batch->sequence = receipt->Sequence;
    jsPubAck_Destroy(receipt);
    return PUBLISHED;
}

/* A batch that adds data must not use up the reserve of a full store. */
static bool cut_short_if_full(const replica *replica, log_batch *batch) {
    batch->was_cut_short = batch->grows && replica->reserve.is_full;
    return batch->was_cut_short;
}

static bool send_piece(log_producer *self, log_batch *batch, bool is_last) {
    replica *replica = self->replica;
    if (cut_short_if_full(replica, batch)) return false;
    for (int64_t since = steady_us();; pause_briefly()) {
        publish_outcome outcome = publish(replica, batch, RECEIPT_WAIT_MS);
        if (outcome != UNCONFIRMED) self->full_at = outcome == LOG_IS_FULL ? steady_us() : 0;
        if (outcome == PUBLISHED || has_returned(replica, batch)) return true;
        if ((!is_last && cut_short_if_full(replica, batch)) || !replica_has_patience(replica, since)) return false;
        if (self->full_at == 0) continue;
        if (batch->head.total == 0) return false;
        confirm_by_asking(replica);
    }
}

static bool send_pieces(log_producer *self, log_batch *batch) {
    piece_head *head = &batch->head;
    do {
        size_t size =
            message_fill(self->replica->nats, &batch->message, head, sizeof *head, &batch->entries, head->offset);
        if (batch->message.failed || !send_piece(self, batch, head->offset + size == head->total)) return false;
        head->offset += size;
    } while (head->offset < head->total);
    return true;
}

/* ---- Batches. The caller holds replica->lock, except in run_batch(). ---- */

static void take_entries(replica *replica, log_batch *batch) {
    size_t count = 0;
    for (submission *each = TAILQ_FIRST(&replica->waiting), *next; each != NULL && batch->entries.size < BATCH_BYTES;
         each = next) {
        next = TAILQ_NEXT(each, in_list);
        if (each->failed) continue;
        bytes_append(&batch->entries, each->admitted.entries.data, each->admitted.entries.size);
        batch->grows |= each->admitted.growth > 0;
        each->batch = batch->head.batch;
        each->first = count;
        each->is_sending = true;
        count += each->admitted.count;
        TAILQ_REMOVE(&replica->waiting, each, in_list);
        TAILQ_INSERT_TAIL(&replica->sent, each, in_list);
    }
    bytes_append(&batch->entries, replica->verdicts.data, replica->verdicts.size);
    bytes_release(&replica->verdicts);
    batch->head.total = batch->entries.size;
}

/* A batch that asks for no lease tells the others that the node has none. */
static log_batch begin_batch(log_producer *self, bool asks) {
    replica *replica = self->replica;
    if (!asks) read_lease_drop(&replica->lease);
    self->has_asked = asks;
    bool claims = replica_was_current(replica, false) && replica_wants_snapshot(replica) && !replica->closing;
    uint32_t flags = (asks ? BATCH_ASKS_FOR_LEASE : 0) | (claims ? BATCH_CLAIMS_SNAPSHOT : 0) |
                     (replica_has_claim(replica) ? BATCH_KEEPS_CLAIM : 0);
    return (log_batch){{LOG_FORMAT, flags, replica->nats->node, ++self->batches, wall_ms()},
                       .started = steady_us(),
                       .asked_at = lease_time_now()};
}

/* Returns whether it came back. */
static bool run_batch(log_producer *self, log_batch *batch) {
    replica *replica = self->replica;
    if (!batch->entries.failed && send_pieces(self, batch) && !has_returned(replica, batch))
        await_position(replica, batch->sequence, batch->head.total > 0);
    bytes_release(&batch->entries);
    bytes_release(&batch->message);
    bool returned = has_returned(replica, batch) && !replica->halted;
    self->may_ask = returned && lease_time_is_recent(batch->asked_at);
    if (!returned) return false;
    if (self->has_asked) read_lease_renew(&replica->lease, batch->asked_at);
    replica->logged_at = steady_us();
    confirm(replica, batch->started);
    self->may_ask &= replica->current_at != 0;
    return true;
}

static void end_batch(replica *replica, const log_batch *batch, bool returned) {
    error error;
    if (batch->was_cut_short)
        refuse_for_full_store(&error);
    else if (!returned)
        refuse_unconfirmed(replica->nats->options->shard, &error);
    submission *each;
    TAILQ_FOREACH(each, &replica->sent, in_list) {
        if (each->is_sending && !returned) submission_fail(each, &error);
        each->is_sending = false;
    }
}

static void refuse_waiting(replica *replica) {
    error error;
    submission *each;
    replica_refuse_unready(replica, &error);
    TAILQ_FOREACH(each, &replica->waiting, in_list) submission_fail(each, &error);
}

static void send_batch(log_producer *self) {
    replica *replica = self->replica;
    log_batch batch = begin_batch(self, self->may_ask);
    take_entries(replica, &batch);
    pthread_mutex_unlock(&replica->lock);
    bool returned = run_batch(self, &batch);
    if (!returned && self->full_at != 0) confirm_by_asking(replica);
    pthread_mutex_lock(&replica->lock);
    end_batch(replica, &batch, returned);
    if (!returned && self->full_at == 0 && !batch.was_cut_short) refuse_waiting(replica);
}

static bool has_entries(const replica *replica) {
    const submission *each;
    TAILQ_FOREACH(each, &replica->waiting, in_list)
    if (!each->failed) return true;
    return replica->verdicts.size > 0;
}

/* So that the other nodes' writes need not wait for the lease to run out. */
static void give_up_lease(log_producer *self) {
    log_batch batch = begin_batch(self, false);
    message_fill(self->replica->nats, &batch.message, &batch.head, sizeof batch.head, &batch.entries, 0);
    if (!batch.message.failed) publish(self->replica, &batch, LAST_RECEIPT_WAIT_MS);
    bytes_release(&batch.message);
}

void *replica_produce(void *context) {
    replica *replica = context;
    log_producer self = {replica};
    pthread_mutex_lock(&replica->lock);
    while (!replica->closing) {
        int64_t now = steady_us(), due = replica->current_at + HEARTBEAT;
        bool must_confirm =
            now >= due || replica->wanted_at >= replica->current_at || (self.may_ask && !self.has_asked);
        if (replica->halted) {
            refuse_waiting(replica);
            wait_briefly(&replica->wanted, &replica->lock);
        } else if (has_entries(replica) ||
                   (must_confirm && (self.full_at == 0 || now - self.full_at > RETRY_FULL_LOG))) {
            send_batch(&self);
        } else if (must_confirm) {
            pthread_mutex_unlock(&replica->lock);
            confirm_by_asking(replica);
            pthread_mutex_lock(&replica->lock);
        } else {
            cond_wait_until(&replica->wanted, &replica->lock, due);
        }
    }
    refuse_waiting(replica);
    pthread_mutex_unlock(&replica->lock);
    if (read_lease_is_held(&replica->lease) && !replica->halted) give_up_lease(&self);
    return NULL;
}
