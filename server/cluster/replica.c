#include "cluster/replica.h"

#include <inttypes.h>

enum { BATCH_BYTES = 4 << 20, RECEIPT_WAIT_MS = 1000 };

static const int64_t HEARTBEAT = MILLISECONDS(500), READY_FOR = SECONDS(3), GIVE_UP_AFTER = SECONDS(20);

struct submission {
    submission *next;
    bytes orders;
    size_t count, growth;
    bytes *results;
    error *error;
    bool finished, applied;
};

/* ---- Readiness ---- */

void replica_note_trouble(replica *replica, const error *trouble) {
    pthread_mutex_lock(&replica->lock);
    if (!replica->halted) replica->trouble = *trouble;
    pthread_mutex_unlock(&replica->lock);
}

void replica_halt(replica *replica, const error *cause) {
    replica_note_trouble(replica, cause);
    if (!atomic_exchange(&replica->halted, true) && !replica->closing)
        log_at(LEVEL_ERROR, "this node has stopped following its shard: %s", cause->message);
}

static bool is_ready(const replica *replica, bool stale) {
    int64_t current_at = replica->current_at;
    return current_at != 0 && (stale || (!replica->halted && steady_us() - current_at < READY_FOR));
}

/* Under the lock. */
static bool refuse_unready(const replica *replica, error *error) {
    const char *trouble = replica->trouble.message;
    return FAIL_FOR_NOW(error, "this node of shard %zu is not ready: %s", replica->bus->options->shard,
                        *trouble != '\0' ? trouble : "it is behind the log, or cut off from it");
}

bool replica_is_ready(replica *replica, bool stale, error *error) {
    if (is_ready(replica, stale)) return true;
    pthread_mutex_lock(&replica->lock);
    refuse_unready(replica, error);
    pthread_mutex_unlock(&replica->lock);
    return false;
}

bool replica_catch_up(replica *replica, int64_t moment, patience patience, error *error) {
    bool good = true;
    pthread_mutex_lock(&replica->lock);
    replica->wanted_at = MAX(replica->wanted_at, moment);
    pthread_cond_signal(&replica->wanted);
    while (replica->current_at <= moment &&
           (good = patience_lasts(patience, error) && (is_ready(replica, false) || refuse_unready(replica, error))))
        wait_briefly(&replica->finished, &replica->lock);
    pthread_mutex_unlock(&replica->lock);
    return good;
}

bool replica_wants_snapshot(const replica *replica) {
    /* Waiting for the log to match the snapshot at most doubles the bytes stored. */
    return replica->log_bytes >= MAX(replica->bus->options->snapshot_after, replica->archive.latest_bytes) &&
           !replica->archive.saving;
}

/* ---- Submitting ---- */

/* Memory is judged here, before the log, so that every replica makes the same refusal. */
static void admit(replica *replica, bytes orders, submission *submission) {
    order_head head;
    for (bytes payload; item_take(&orders, &head, sizeof head, &payload); submission->count++) {
        error refusal;
        if (head.growth == 0 || database_admits(replica->database, submission->growth + head.growth, &refusal)) {
            submission->growth += head.growth;
            item_append(&submission->orders, &head, sizeof head, payload.data, payload.size);
        } else {
            item_append(&submission->orders, &(order_head){.type = ORDER_NO_ROOM}, sizeof head, refusal.message,
                        strlen(refusal.message));
        }
    }
}

bool replica_submit(replica *replica, bytes orders, bytes *results, error *error) {
    if (!replica_is_ready(replica, false, error)) return false;
    submission submission = {.results = results, .error = error};
    admit(replica, orders, &submission);
    if (submission.orders.failed) {
        bytes_release(&submission.orders);
        return FAIL_MEMORY(error);
    }
    replica->database->growing += submission.growth;
    pthread_mutex_lock(&replica->lock);
    *replica->last = &submission;
    replica->last = &submission.next;
    pthread_cond_signal(&replica->wanted);
    while (!submission.finished) pthread_cond_wait(&replica->finished, &replica->lock);
    pthread_mutex_unlock(&replica->lock);
    replica->database->growing -= submission.growth;
    bytes_release(&submission.orders);
    return submission.applied;
}

/* ---- Sending ---- */

typedef struct batch {
    piece_head head;
    submission *first;
    bytes orders, message;
    int64_t started;
    uint64_t logged_at; /* the sequence of its latest piece */
} batch;

static bool may_go_on(replica *replica, int64_t since) {
    return !replica->closing && !replica->halted && steady_us() - since < GIVE_UP_AFTER;
}

static bool has_returned(replica *replica, const batch *batch) {
    pthread_mutex_lock(&replica->lock);
    bool returned = replica->returned_batch == batch->head.batch;
    pthread_mutex_unlock(&replica->lock);
    return returned;
}

/* True once a quorum has the message. */
static bool publish(replica *replica, batch *batch) {
    const bytes *message = &batch->message;
    const bus *bus = replica->bus;
    jsPubAck *receipt = NULL;
    error error;
    uint64_t position = replica->position;
    natsStatus status =
        js_Publish(&receipt, bus->jetstream, bus_subject(bus, "log.%zu.batch", bus->options->shard).text, message->data,
                   (int)message->size, &(jsPubOptions){.MaxWait = RECEIPT_WAIT_MS}, NULL);
    if (!bus_did(status, "add to the log", &error)) {
        replica_note_trouble(replica, &error);
        return false;
    }
    if (receipt->Sequence <= position) {
        set_error(&error, CODE(UNAVAILABLE), "the log has gone back from message %" PRIu64 " to %" PRIu64, position,
                  receipt->Sequence - 1);
        replica_halt(replica, &error);
    }
    batch->logged_at = receipt->Sequence;
    jsPubAck_Destroy(receipt);
    return true;
}

static bool send_pieces(replica *replica, batch *batch) {
    piece_head *head = &batch->head;
    do {
        size_t size = bus_cut_piece(replica->bus, &batch->message, head, sizeof *head, &batch->orders, head->offset);
        if (batch->message.failed) return false;
        for (int64_t since = steady_us(); !publish(replica, batch); pause_briefly())
            if (has_returned(replica, batch) || !may_go_on(replica, since)) return has_returned(replica, batch);
        head->offset += size;
    } while (head->offset < head->total);
    return true;
}

/* Under the lock, as are the next three. The follower may pass the batch without applying it, by loading a snapshot.
 * If no write depends on it, a follower that is making headway is waited for however long it takes. */
static void await_return(replica *replica, const batch *batch) {
    uint64_t position = replica->position;
    int64_t since = steady_us();
    while (replica->returned_batch != batch->head.batch && replica->position < batch->logged_at &&
           may_go_on(replica, since)) {
        wait_briefly(&replica->returned, &replica->lock);
        if (replica->position != position && batch->first == NULL) {
            position = replica->position;
            since = steady_us();
        }
    }
}

static void take_batch(replica *replica, batch *batch) {
    submission **link = &replica->first;
    for (; *link != NULL && batch->orders.size < BATCH_BYTES; link = &(*link)->next)
        bytes_append(&batch->orders, (*link)->orders.data, (*link)->orders.size);
    if (link == &replica->first) return;
    batch->first = replica->first;
    replica->first = *link;
    *link = NULL;
    if (replica->first == NULL) replica->last = &replica->first;
}

static void hand_out_results(replica *replica, const batch *batch) {
    bool returned = replica->returned_batch == batch->head.batch && !replica->halted;
    bytes results = replica->results, payload;
    if (returned) {
        replica->trouble.message[0] = '\0';
        replica->current_at = batch->started;
    }
    for (submission *each = batch->first; each != NULL; each = each->next) {
        const uint8_t *start = results.data;
        each->finished = true;
        each->applied = returned && !results.failed;
        for (size_t i = 0; each->applied && i < each->count; i++)
            each->applied = item_take(&results, &(result_head){0}, sizeof(result_head), &payload);
        if (each->applied) bytes_append(each->results, start, (size_t)(results.data - start));
        each->applied &= !each->results->failed;
        if (!each->applied)
            set_error(each->error, CODE(OUTCOME_UNKNOWN),
                      "the log of shard %zu did not confirm this write, which may yet show",
                      replica->bus->options->shard);
    }
}

static void refuse_waiting(replica *replica) {
    for (; replica->first != NULL; replica->first = replica->first->next) {
        refuse_unready(replica, replica->first->error);
        replica->first->finished = true;
    }
    replica->last = &replica->first;
}

static void *send_batches(void *context) {
    replica *replica = context;
    uint64_t number = 0;
    pthread_mutex_lock(&replica->lock);
    while (!replica->closing) {
        int64_t due = replica->halted ? steady_us() + HEARTBEAT : replica->current_at + HEARTBEAT;
        if (replica->halted) {
            refuse_waiting(replica);
            pthread_cond_broadcast(&replica->finished);
        }
        if (replica->halted ||
            (replica->first == NULL && replica->wanted_at < replica->current_at && steady_us() < due)) {
            cond_wait_until(&replica->wanted, &replica->lock, due);
            continue;
        }
        batch batch = {.started = steady_us()};
        take_batch(replica, &batch);
        batch.head = (piece_head){LOG_FORMAT,         is_ready(replica, false) && replica_wants_snapshot(replica),
                                  replica->bus->node, ++number,
                                  wall_ms(),          .total = batch.orders.size};
        pthread_mutex_unlock(&replica->lock);
        bool sent = !batch.orders.failed && send_pieces(replica, &batch);
        bytes_release(&batch.orders);
        bytes_release(&batch.message);
        pthread_mutex_lock(&replica->lock);
        if (sent) await_return(replica, &batch);
        hand_out_results(replica, &batch);
        if (replica->current_at != batch.started) refuse_waiting(replica);
        pthread_cond_broadcast(&replica->finished);
    }
    pthread_mutex_unlock(&replica->lock);
    return NULL;
}

/* ---- Life ---- */

bool replica_start(replica *replica, const bus *bus, database *database, error *error) {
    replica->bus = bus;
    replica->database = database;
    replica->last = &replica->first;
    replica->archive.bus = bus;
    replica->archive.closing = &replica->closing;
    ledger_init(&replica->ledger, &database->catalog, &replica->closing);
    return thread_start(&replica->follower, replica_follow, replica, error) &&
           thread_start(&replica->sender, send_batches, replica, error);
}

void replica_stop(replica *replica) {
    pthread_mutex_lock(&replica->lock);
    replica->closing = true;
    pthread_cond_signal(&replica->wanted);
    pthread_mutex_unlock(&replica->lock);
    thread_join(&replica->sender);
    thread_join(&replica->follower);
    archive_finish(&replica->archive);
    ledger_destroy(&replica->ledger);
    bytes_release(&replica->results);
}
