/* Reads a shard's log in order into its ledger. NATS may skip or repeat messages as servers fail, and silently starts
 * later when asked for one that is trimmed, so every sequence is checked here. */
#include <inttypes.h>

#include "cluster/replica.h"
#include "cluster/streams.h"
#include "write/clock_sync.h"
#include "write/upkeep.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { POLL_MS = 100, CLOCK_SLACK_MS = 5000, COST_OF_MESSAGE = 128 }; /* the last in bytes, beside its data */

static const int64_t SILENCE = MILLISECONDS(1500); /* three of the node's own heartbeats */

typedef struct follower {
    replica *replica;
    ledger *ledger;
    upkeep upkeep;
    natsSubscription *subscription;
    int64_t last_heard;
    bool met_gap, untidy;
    bytes results;
} follower;

static void unsubscribe(follower *self) {
    natsSubscription_Destroy(self->subscription);
    self->subscription = NULL;
}

static bool reach_log(follower *self, error *error) {
    replica *replica = self->replica;
    uint64_t first;
    if (!stream_first_sequence(replica->bus, &first, error)) {
        if (error->code == CODE(INVALID)) replica_halt(replica, error);
        return false;
    }
    uint64_t position = self->ledger->mark.position;
    if ((position == 0 || first > position + 1 || self->met_gap) &&
        !archive_load_newer(&replica->archive, self->ledger, error))
        return false;
    if (self->ledger->mark.position != position) replica->log_bytes = 0;
    replica->position = position = self->ledger->mark.position;
    return first <= position + 1 ||
           FAIL_FOR_NOW(error, "the log starts at message %" PRIu64 ", and no snapshot reaches that far", first);
}

/* From the latest message applied, to see that the log still has the same one there. */
static bool subscribe(follower *self, error *error) {
    const bus *bus = self->replica->bus;
    if (!reach_log(self, error)) return false;
    label stream = stream_name(bus, STREAM_LOG, bus->options->shard);
    jsSubOptions options;
    jsSubOptions_Init(&options);
    options.Stream = stream.text;
    jsConsumerConfig *config = &options.Config;
    config->DeliverPolicy = js_DeliverByStartSequence;
    config->OptStartSeq = MAX(self->ledger->mark.position, 1);
    config->AckPolicy = js_AckNone;
    config->MaxDeliver = 1;
    config->FlowControl = true;
    config->Heartbeat = SECONDS(5) * 1000;
    config->InactiveThreshold = SECONDS(5) * 1000;
    config->Replicas = 1;
    config->MemoryStorage = true;
    natsStatus status = js_SubscribeSync(&self->subscription, bus->jetstream,
                                         bus_subject(bus, "log.%zu.*", bus->options->shard).text, NULL, &options, NULL);
    self->last_heard = steady_us();
    if (status != NATS_OK) self->subscription = NULL;
    return bus_did(status, "read the log", error);
}

static void finish_batch(follower *self, const piece_head *head) {
    replica *replica = self->replica;
    bool own = head->sender == replica->bus->node;
    if (own) {
        pthread_mutex_lock(&replica->lock);
        bytes spent = replica->results;
        replica->results = self->results;
        replica->returned_batch = head->batch;
        pthread_mutex_unlock(&replica->lock);
        pthread_cond_signal(&replica->returned);
        self->results = spent;
    }
    if (self->results.failed) bytes_release(&self->results);
    if (!head->claims_snapshot) return;
    if (own && replica_wants_snapshot(replica)) archive_start_saving(&replica->archive, self->ledger);
    if (!own) replica->archive.latest_bytes = replica->log_bytes; /* Its maker waited for so much; so must we. */
    replica->log_bytes = 0;
}

static bool apply_message(follower *self, const natsMsg *message, uint64_t checksum, int64_t stored_ms, error *error) {
    piece_head head;
    bytes piece;
    bool finished;
    if (!message_open(message, &head, sizeof head, &piece))
        return FAIL(error, UNSUPPORTED, "the log has a message that is not znear's");
    int64_t lead_ms = head.time - stored_ms;
    if (lead_ms > CLOCK_SLACK_MS && head.sender == self->replica->bus->node)
        return FAIL(error, UNAVAILABLE,
                    "this node's clock is %" PRId64 " s ahead of NATS's; set both right and restart it",
                    lead_ms / 1000);
    head.time = MIN(head.time, stored_ms + CLOCK_SLACK_MS); /* Or one fast clock would expire points for all. */
    if (!ledger_take(self->ledger, &head, &piece, &finished, &self->results, error)) return false;
    self->ledger->mark.checksum = checksum;
    self->ledger->mark.position++;
    self->replica->log_bytes += piece.size + COST_OF_MESSAGE;
    self->met_gap = false;
    if (finished) finish_batch(self, &head);
    self->replica->position = self->ledger->mark.position; /* Last, or the sender would think its batch was passed. */
    return true;
}

static void take_message(follower *self, natsMsg *message) {
    const ledger_mark *mark = &self->ledger->mark;
    jsMsgMetaData *about = NULL;
    error error;
    if (natsMsg_GetMetaData(&about, message) != NATS_OK) return; /* If it was one of the log's, a gap will show. */
    uint64_t sequence = about->Sequence.Stream;
    int64_t stored_ms = about->Timestamp / 1000000;
    uint64_t checksum = XXH3_64bits(natsMsg_GetData(message), (size_t)natsMsg_GetDataLength(message));
    jsMsgMetaData_Destroy(about);
    if (sequence > mark->position + 1) {
        set_error(&error, CODE(UNAVAILABLE), "the log jumps from message %" PRIu64 " to %" PRIu64, mark->position,
                  sequence);
        replica_note_trouble(self->replica, &error);
        unsubscribe(self);
        if (self->met_gap) pause_briefly();
        self->met_gap = true;
    } else if (sequence == mark->position && checksum != mark->checksum) {
        set_error(&error, CODE(UNAVAILABLE), "message %" PRIu64 " of the log has changed", sequence);
        replica_halt(self->replica, &error);
    } else if (sequence > mark->position && !apply_message(self, message, checksum, stored_ms, &error)) {
        replica_halt(self->replica, &error);
    }
}

static void listen_to_log(follower *self) {
    natsMsg *message = NULL;
    natsStatus status = natsSubscription_NextMsg(&message, self->subscription, self->untidy ? 1 : POLL_MS);
    if (status == NATS_OK) {
        take_message(self, message);
        self->last_heard = steady_us();
    }
    natsMsg_Destroy(message);
    if (status != NATS_OK && (status != NATS_TIMEOUT || steady_us() - self->last_heard > SILENCE)) unsubscribe(self);
    /* By the log's time and not the clock's, so that nothing is reclaimed that a later write could still revive. */
    self->upkeep.reclaim_until = self->ledger->mark.time;
    self->untidy = self->upkeep.reclaim_until != 0 && upkeep_step(&self->upkeep);
    follow_system_clock();
}

void *replica_follow(void *context) {
    replica *replica = context;
    follower self = {replica, &replica->ledger, {&replica->database->catalog}};
    while (!replica->closing && !replica->halted) {
        error error;
        if (self.subscription != NULL) {
            listen_to_log(&self);
        } else if (!subscribe(&self, &error)) {
            replica_note_trouble(replica, &error);
            pause_briefly();
        }
    }
    unsubscribe(&self);
    bytes_release(&self.results);
    return NULL;
}
