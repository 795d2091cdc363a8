/* Appends to the shard's log with group commit: submissions queue up, and one thread sends them a batch at a time. */
#include <assert.h>
#include <inttypes.h>

#include "catalog/alter.h"
#include "cluster/log/replica.h"
#include "write/writer.h"

enum { BATCH_BYTES = 4 << 20, RECEIPT_WAIT_MS = 1000 };

static const int64_t HEARTBEAT = MILLISECONDS(500), GIVE_UP_AFTER = SECONDS(20);

struct submission {
    submission *next;
    bytes entries;
    size_t count, growth;
    bytes *results;
    error *error;
    bool finished, applied;
};

/* ---- Submitting ---- */

/* What a write adds by widening vectors to doubles, which the node that routed it cannot know. */
static size_t widening_bytes(replica *replica, bytes payload) {
    entry *target = catalog_hold(&replica->database->catalog, mutation_name(payload.data, payload.size));
    if (target == NULL) return 0;
    znear_config config = entry_fixed_config(target);
    size_t bytes = 0;
    if (target->index != NULL && config.precision == ZNEAR_DOUBLE_PRECISION && !config.stores_doubles) {
        arena arena = {.budget = SIZE_MAX};
        mutation write;
        if (mutation_decode(payload.data, payload.size, &arena, &write) && write.dimension == (size_t)config.dimension)
            bytes = znear_estimate(target->index, &(znear_batch){write.changes, write.change_count}).widening_bytes;
        arena_release(&arena);
    }
    entry_release(target);
    return bytes;
}

/* The size of the copy that an alter makes, if any. The other shards are taken to be like this one. */
static size_t altering_bytes(replica *replica, bytes payload) {
    arena arena = {.budget = SIZE_MAX};
    mutation alter;
    lease lease = {0};
    bool copies = mutation_decode(payload.data, payload.size, &arena, &alter) &&
                  catalog_lease(&replica->database->catalog, alter.index, LEASE_LONG, &lease, &(error){0}) &&
                  lease.view != NULL && znear_alter_copies(lease.view, &alter.alteration);
    size_t bytes = copies ? lease.entry->needed : 0;
    lease_end(&lease);
    arena_release(&arena);
    return bytes;
}

/* Restored points may take somewhat more than they did in their source, and estimates are generous. So, as in a single
 * server, a restore may pass --max-memory, up to the ceiling of bulk work. */
static bool admits_restore(const catalog *catalog, error *error) {
    return catalog->needed < memory_ceiling(MEMORY_BULK) || refuse_growth(catalog, error);
}

/* Memory is judged here, before the log, so that every replica makes the same refusal. */
static void reserve_memory(replica *replica, bytes entries, submission *submission) {
    log_entry_head head;
    for (bytes payload; item_take(&entries, &head, sizeof head, &payload); submission->count++) {
        error refusal;
        bool restores = head.growth == GROWTH_OF_RESTORE;
        if (restores) head.growth = 0;
        size_t widening = head.growth > 0 ? widening_bytes(replica, payload) : 0;
        bool alters = head.type == LOG_ENTRY_MUTATION && mutation_type_of(payload.data, payload.size) == MUTATION_ALTER;
        head.growth += alters ? altering_bytes(replica, payload) : widening;
        if (restores
                ? admits_restore(&replica->database->catalog, &refusal)
                : head.growth == 0 || database_admits(replica->database, submission->growth + head.growth, &refusal)) {
            submission->growth += head.growth;
            item_append(&submission->entries, &head, sizeof head, payload.data, payload.size);
        } else {
            if (widening > 0) explain_widening(&refusal);
            if (alters) refuse_copy_to_alter(head.growth, &refusal);
            item_append(&submission->entries, &(log_entry_head){.type = LOG_ENTRY_NO_ROOM}, sizeof head,
                        refusal.message, strlen(refusal.message));
        }
    }
}

bool replica_submit(replica *replica, bytes entries, bytes *results, error *error) {
    if (!replica_is_ready(replica, false, error)) return false;
    submission submission = {.results = results, .error = error};
    reserve_memory(replica, entries, &submission);
    if (submission.entries.failed) {
        bytes_release(&submission.entries);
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
    bytes_release(&submission.entries);
    return submission.applied;
}

/* ---- Sending ---- */

typedef struct log_batch {
    piece_head head;
    submission *first;
    bytes entries, message;
    int64_t started;
    uint64_t logged_at; /* the sequence of its latest piece */
} log_batch;

static bool may_go_on(replica *replica, int64_t since) {
    return !replica->closing && !replica->halted && steady_us() - since < GIVE_UP_AFTER;
}

static bool has_returned(replica *replica, const log_batch *batch) {
    pthread_mutex_lock(&replica->lock);
    bool returned = replica->returned_batch == batch->head.batch;
    pthread_mutex_unlock(&replica->lock);
    return returned;
}

/* True once a quorum has the message. */
static bool publish(replica *replica, log_batch *batch) {
    const bytes *message = &batch->message;
    const nats_client *nats = replica->nats;
    jsPubAck *receipt = NULL;
    error error;
    uint64_t position = replica->position;
    natsStatus status =
        js_Publish(&receipt, nats->jetstream, cluster_subject(nats, "log.%zu.batch", nats->options->shard).text,
                   message->data, (int)message->size, &(jsPubOptions){.MaxWait = RECEIPT_WAIT_MS}, NULL);
    if (!check_nats(status, "add to the log", &error)) {
        replica_note_unready(replica, &error);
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

static bool send_pieces(replica *replica, log_batch *batch) {
    piece_head *head = &batch->head;
    do {
        size_t size = message_fill(replica->nats, &batch->message, head, sizeof *head, &batch->entries, head->offset);
        if (batch->message.failed) return false;
        for (int64_t since = steady_us(); !publish(replica, batch); pause_briefly())
            if (has_returned(replica, batch) || !may_go_on(replica, since)) return has_returned(replica, batch);
        head->offset += size;
    } while (head->offset < head->total);
    return true;
}

/* Waits until the consumer has applied the batch, or has skipped it by loading a snapshot. If no write depends on the
 * batch, it waits for as long as the consumer makes progress. The caller holds replica->lock, here and in the next
 * three functions. */
static void await_return(replica *replica, const log_batch *batch) {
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

static void take_batch(replica *replica, log_batch *batch) {
    assert(*replica->last == NULL);
    submission **link = &replica->first;
    for (; *link != NULL && batch->entries.size < BATCH_BYTES; link = &(*link)->next)
        bytes_append(&batch->entries, (*link)->entries.data, (*link)->entries.size);
    if (link == &replica->first) return;
    batch->first = replica->first;
    replica->first = *link;
    *link = NULL;
    if (replica->first == NULL) replica->last = &replica->first;
}

static void hand_out_results(replica *replica, const log_batch *batch) {
    bool returned = replica->returned_batch == batch->head.batch && !replica->halted;
    bytes results = replica->results, payload;
    if (returned) {
        replica->unready_reason.message[0] = '\0';
        replica->current_at = batch->started;
    }
    for (submission *each = batch->first; each != NULL; each = each->next) {
        const uint8_t *start = results.data;
        each->finished = true;
        each->applied = returned && !results.failed;
        for (size_t i = 0; each->applied && i < each->count; i++) each->applied = result_take(&results, NULL, &payload);
        if (each->applied) bytes_append(each->results, start, (size_t)(results.data - start));
        each->applied &= !each->results->failed;
        if (!each->applied)
            set_error(each->error, CODE(OUTCOME_UNKNOWN),
                      "the log of shard %zu did not confirm this write, which may yet show",
                      replica->nats->options->shard);
    }
}

static void refuse_waiting(replica *replica) {
    for (; replica->first != NULL; replica->first = replica->first->next) {
        replica_refuse_unready(replica, replica->first->error);
        replica->first->finished = true;
    }
    replica->last = &replica->first;
}

void *replica_produce(void *context) {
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
        log_batch batch = {.started = steady_us()};
        take_batch(replica, &batch);
        batch.head =
            (piece_head){LOG_FORMAT,          replica_was_current(replica, false) && replica_wants_snapshot(replica),
                         replica->nats->node, ++number,
                         wall_ms(),           .total = batch.entries.size};
        pthread_mutex_unlock(&replica->lock);
        bool sent = !batch.entries.failed && send_pieces(replica, &batch);
        bytes_release(&batch.entries);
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
