#include "cluster/log/store_reserve.h"

#include "base/metrics.h"
#include "cluster/log/replica.h"
#include "cluster/nats/streams.h"

enum {
    PIECE_BYTES = 128 << 10,
    MARGIN_BYTES = 1 << 20,    /* for each shard's heartbeats and deletes, and the writes that were under way */
    SNAPSHOT_BYTES_PER_US = 10 /* Snapshots of a full store are spaced so as to write no faster than this. */
};

static const int64_t CHECK_EVERY = SECONDS(5), FIRST_PAUSE = SECONDS(1), LONGEST_PAUSE = SECONDS(20);

static const char FULL[] = "full", ROOM[] = "room";

/* The thread's own state. Times are by steady_us(), and the reserve is counted in pieces. */
typedef struct reserve_keeper {
    store_reserve *shared;
    replica *replica;
    const nats_client *nats;
    bytes piece;
    uint64_t session;

    size_t catalog_bytes, snapshot_bytes; /* the second was estimated when the catalog had the first */
    size_t largest_catalog;               /* since the reserve was last cut to size */
    uint64_t held;
    int64_t check_at; /* until then `held` is believed */
    bool has_failed;

    /* While the store is full. */
    bool must_release, must_trim, owes_snapshot;
    int64_t snapshot_at, refill_at, refill_began;
    int64_t pause; /* between refills; 0 until the thread has learnt that the store is full */
} reserve_keeper;

/* ---- For other threads ---- */

bool refuse_for_full_store(error *error) {
    return FAIL(error, UNAVAILABLE,
                "JetStream's store is full, so only deletes and drops are taken; make some, or give NATS more room");
}

static bool means_full(jsErrCode code) {
    return code == JSInsufficientResourcesErr || code == JSAccountResourcesExceededErr ||
           code == JSStorageResourcesExceededErr || code == JSStreamStoreFailedErr;
}

static void become_full(store_reserve *reserve) {
    disk_counters.log_full = 1;
    if (atomic_exchange(&reserve->is_full, true)) return;
    log_at(LEVEL_ERROR, "JetStream's store is full: reads, deletes and drops go on, and other writes are refused");
}

bool store_reserve_note_refusal(store_reserve *reserve, jsErrCode code) {
    if (!means_full(code)) return false;
    become_full(reserve);
    reserve->was_refused = true;
    return true;
}

bool store_reserve_admits(store_reserve *reserve, job *job) {
    if (!reserve->is_full) return true;
    if (job->type == MUTATION_DROP || (job->type == MUTATION_WRITE && job->growth == 0)) {
        reserve->has_shrunk = true;
        return true;
    }
    error error;
    refuse_for_full_store(&error);
    job_refuse(job, &error);
    return false;
}

/* A notice is its word and then the id of its sender. */
static void on_notice(natsConnection *connection, natsSubscription *unused, natsMsg *message, void *context) {
    (void)connection;
    (void)unused;
    store_reserve *reserve = context;
    char word[sizeof FULL];
    bytes sender;
    if (message_open(message, word, sizeof word, &sender) && sender.size == sizeof(uint64_t) &&
        memcmp(sender.data, &reserve->replica->nats->node, sender.size) != 0) {
        bool is_full = memcmp(word, FULL, sizeof word) == 0;
        if (is_full) become_full(reserve);
        reserve->heard_full = is_full;
        reserve->heard_room = !is_full;
    }
    natsMsg_Destroy(message);
}

static void announce(const reserve_keeper *self, const char word[sizeof FULL]) {
    char notice[sizeof FULL + sizeof(uint64_t)];
    memcpy(notice, word, sizeof FULL);
    memcpy(notice + sizeof FULL, &self->nats->node, sizeof(uint64_t));
    nats_publish(self->nats, self->shared->notices.subject.text, NULL, notice, sizeof notice);
}

/* ---- The size of the reserve ---- */

/* An index whose rows differ in size is taken to need as much as its memory. */
static size_t estimate_dump(entry *entry) {
    size_t memory = entry->needed;
    if (entry->index == NULL) return memory;
    pthread_rwlock_rdlock(&entry->live_lock);
    const znear_info *info = &entry->info;
    const znear_config *config = &info->config;
    bool varies = config->text_ids || config->zones;
    bool has_live_info = entry->reader_snapshot == NULL && !entry->closed; /* Else its fields may have been freed. */
    for (size_t i = 0; has_live_info && i < config->field_count; i++) varies |= config->fields[i].type == ZNEAR_TEXT;
    size_t coordinate = config->stores_doubles ? sizeof(double) : sizeof(float);
    size_t row = sizeof(uint64_t) * (1 + info->expiring + config->field_count) + coordinate * (size_t)config->dimension;
    size_t size = varies ? memory : MIN(memory, info->stored * row);
    pthread_rwlock_unlock(&entry->live_lock);
    return size;
}

/* The other shards are taken to be like this one. */
static uint64_t pieces_wanted(reserve_keeper *self) {
    catalog *catalog = &self->replica->database->catalog;
    size_t catalog_bytes = catalog->needed;
    if (catalog_bytes != self->catalog_bytes || self->shared->is_full) {
        self->catalog_bytes = catalog_bytes;
        self->snapshot_bytes = 0;
        entry *each;
        for (size_t i = 0; (each = catalog_hold_at(catalog, i)) != NULL; i++) {
            self->snapshot_bytes += estimate_dump(each);
            entry_release(each);
        }
    }
    return self->nats->options->shards * (self->snapshot_bytes + MARGIN_BYTES) / self->piece.size;
}

/* ---- Filling it ---- */

/* Adds one piece at most, since other nodes may be adding too. Returns whether there are enough. */
static bool fill(reserve_keeper *self, uint64_t wanted) {
    error error;
    jsErrCode code = 0;
    bool good = jetstream_reserve_count(self->nats, &self->held, &error);
    if (good && self->held < wanted) {
        bool fits = (int64_t)((wanted - self->held) * self->piece.size) <= self->shared->servers->safe_room;
        if (!fits) code = JSInsufficientResourcesErr;
        good = fits && jetstream_reserve_add(self->nats, &self->piece, &code, &error);
    }
    bool is_other_failure = !good && !store_reserve_note_refusal(self->shared, code);
    /* One failure may be an election. */
    if (is_other_failure && self->has_failed && steady_us() >= self->check_at &&
        replica_is_ready(self->replica, false, &(struct error){0})) {
        log_at(LEVEL_WARNING, "no room is in reserve for when JetStream's store is full: %s", error.message);
        self->check_at = steady_us() + 12 * CHECK_EVERY;
    }
    if (is_other_failure && !self->has_failed) self->check_at = steady_us() + CHECK_EVERY;
    self->has_failed = is_other_failure;
    return good && self->held >= wanted;
}

/* Each of these two steps returns whether it has more to do at once. */
static bool keep_filled(reserve_keeper *self) {
    if (self->shared->servers->safe_room < 0)
        return store_reserve_note_refusal(self->shared, JSInsufficientResourcesErr);
    uint64_t wanted = pieces_wanted(self);
    self->largest_catalog = MAX(self->largest_catalog, self->catalog_bytes);
    if (self->catalog_bytes < self->largest_catalog / 2 && jetstream_reserve_keep(self->nats, wanted, &(error){0})) {
        self->largest_catalog = self->catalog_bytes;
        self->check_at = 0;
    }
    if (steady_us() < self->check_at && (self->held >= wanted || self->has_failed)) return false;
    if (!fill(self, wanted)) return !self->has_failed;
    self->check_at = steady_us() + CHECK_EVERY;
    return false;
}

/* ---- While the store is full ---- */

static void end_fullness(reserve_keeper *self) {
    self->pause = self->check_at = self->refill_began = 0;
    self->must_release = false;
    disk_counters.log_full = 0;
    if (atomic_exchange(&self->shared->is_full, false)) log_info("JetStream's store has room again");
}

/* A refill that fails has written to the end of the store, so the next waits much longer than that took. */
static void put_off_refill(reserve_keeper *self) {
    int64_t now = steady_us();
    if (self->pause == 0) {
        self->pause = FIRST_PAUSE;
        self->must_trim = self->owes_snapshot = true;
    } else if (self->refill_began != 0) {
        self->pause = MAX(MIN(2 * self->pause, LONGEST_PAUSE), 10 * (now - self->refill_began));
    }
    self->refill_began = 0;
    self->refill_at = now + self->pause + (int64_t)(random_id() % (uint64_t)self->pause);
}

static void refill_soon(reserve_keeper *self) {
    self->pause = FIRST_PAUSE;
    self->refill_at = 0;
}

static void ask_for_snapshot_if_due(reserve_keeper *self) {
    int64_t now = steady_us();
    if (atomic_exchange(&self->shared->has_shrunk, false)) {
        if (!self->owes_snapshot) self->snapshot_at = MAX(self->snapshot_at, now + FIRST_PAUSE);
        self->owes_snapshot = true;
    }
    bool is_owed = self->owes_snapshot || self->replica->log_bytes > MARGIN_BYTES / 4;
    bool fits = (int64_t)(self->nats->options->shards * self->snapshot_bytes) < self->shared->servers->room;
    if (!is_owed || !fits || now < self->snapshot_at || self->must_release || self->must_trim) return;
    self->shared->wants_snapshot = true;
    self->owes_snapshot = false;
    self->snapshot_at = now + FIRST_PAUSE + (int64_t)(self->snapshot_bytes / SNAPSHOT_BYTES_PER_US);
}

static bool work_towards_room(reserve_keeper *self) {
    const nats_client *nats = self->nats;
    snapshot_store *snapshots = &self->replica->snapshots;
    uint64_t wanted = pieces_wanted(self);
    if (self->must_release) self->must_release = !jetstream_reserve_keep(nats, 0, &(error){0});
    if (self->must_trim) self->must_trim = !snapshot_store_trim_log(snapshots, &(error){0});
    ask_for_snapshot_if_due(self);

    nats_session *session = nats_hold(nats);
    bool may_have_room = session->number != self->session || atomic_exchange(&snapshots->has_saved, false);
    self->session = session->number;
    nats_release(session);
    if (may_have_room) refill_soon(self);
    if (snapshots->saving || self->must_release || steady_us() < self->refill_at) return false;

    if (self->refill_began == 0) self->refill_began = steady_us();
    if (!fill(self, wanted + MARGIN_BYTES / self->piece.size)) return !self->has_failed; /* So some is left to use. */
    if (!jetstream_reserve_keep(nats, wanted, &(error){0})) return false;
    self->largest_catalog = self->catalog_bytes;
    end_fullness(self);
    announce(self, ROOM);
    return false;
}

static void take_news(reserve_keeper *self) {
    store_reserve *shared = self->shared;
    bool was_refused = atomic_exchange(&shared->was_refused, false);
    bool heard_full = atomic_exchange(&shared->heard_full, false);
    if (atomic_exchange(&shared->heard_room, false) && !was_refused) end_fullness(self);
    if (!was_refused && !heard_full) return;
    become_full(shared);
    if (self->pause == 0) self->replica->snapshots.has_saved = false;
    if (was_refused) announce(self, FULL);
    self->must_release |= was_refused;
    put_off_refill(self);
}

static void *keep_reserve(void *context) {
    store_reserve *shared = context;
    reserve_keeper self = {shared, shared->replica, shared->replica->nats, .session = 1};
    size_t size = MIN(PIECE_BYTES, self.nats->piece_bytes);
    self.piece = (bytes){calloc(1, size), size};
    while (self.piece.data != NULL && !shared->closing && !self.replica->halted) {
        take_news(&self);
        bool is_busy = self.pause != 0 ? work_towards_room(&self) : !shared->is_full && keep_filled(&self);
        if (!is_busy) pause_briefly();
    }
    free(self.piece.data);
    return NULL;
}

/* ---- Starting and stopping ---- */

bool store_reserve_start(store_reserve *reserve, replica *replica, const server_monitor *servers, error *error) {
    reserve->replica = replica;
    reserve->servers = servers;
    reserve->notices = (nats_listener){cluster_subject(replica->nats, "store"), on_notice, reserve};
    nats_listen(replica->nats, &reserve->notices);
    return thread_start(&reserve->thread, keep_reserve, reserve, error);
}

void store_reserve_stop(store_reserve *reserve) {
    if (reserve->replica == NULL) return;
    reserve->closing = true;
    thread_join(&reserve->thread);
    nats_stop_listening(reserve->replica->nats, &reserve->notices, 1, 0);
}
