#include "cluster/log/shard_state.h"

#include <assert.h>

#include "cluster/log/apply.h"

enum { UNFINISHED_MS = 120000 };

void shard_state_init(shard_state *shard_state, catalog *catalog, const atomic_bool *closing) {
    *shard_state =
        (struct shard_state){.catalog = catalog, .closing = closing, .schema_lock = PTHREAD_MUTEX_INITIALIZER};
}

void shard_state_destroy(shard_state *shard_state) {
    for (size_t i = 0; i < MAX_SENDERS; i++) bytes_release(&shard_state->unfinished[i]);
    arena_release(&shard_state->arena);
}

static void close_batch(shard_state *shard_state, size_t slot) {
    assert(slot < shard_state->progress.sender_count);
    shard_state->senders[slot].closed = true;
    bytes_release(&shard_state->unfinished[slot]);
}

/* Returns the sender's slot. If all are taken, a new sender replaces the one that has been silent longest. */
static size_t find_sender(shard_state *shard_state, uint64_t id) {
    size_t found = MAX_SENDERS, oldest = 0;
    for (size_t slot = 0; slot < shard_state->progress.sender_count; slot++) {
        const sender_progress *sender = &shard_state->senders[slot];
        if (!sender->closed && shard_state->progress.time - sender->last_heard > UNFINISHED_MS)
            close_batch(shard_state, slot);
        if (sender->last_heard < shard_state->senders[oldest].last_heard) oldest = slot;
        if (sender->id == id) found = slot;
    }
    if (found != MAX_SENDERS) return found;
    found = shard_state->progress.sender_count < MAX_SENDERS ? shard_state->progress.sender_count++ : oldest;
    shard_state->senders[found] = (sender_progress){.id = id};
    close_batch(shard_state, found);
    return found;
}

int64_t shard_state_silence_ms(const shard_state *shard_state, uint64_t sender) {
    for (size_t slot = 0; slot < shard_state->progress.sender_count; slot++)
        if (shard_state->senders[slot].id == sender)
            return shard_state->progress.time - shard_state->senders[slot].last_heard;
    return INT64_MAX;
}

static bool keep_piece(shard_state *shard_state, bytes *batch, const bytes *piece, error *error) {
    for (;;) {
        bytes_append(batch, piece->data, piece->size);
        if (!batch->failed) return true;
        batch->failed = false;
        if (!await_memory(shard_state, error)) return false;
    }
}

bool shard_state_take(shard_state *shard_state, const piece_head *head, const bytes *piece, bool *finished,
                      bytes *results, error *error) {
    *finished = false;
    if (!log_format_is_known(head->format))
        return FAIL(error, UNSUPPORTED, "the log has format %u, and znear %s reads only formats %d to %d", head->format,
                    znear_version(), OLDEST_LOG_FORMAT, LOG_FORMAT);
    shard_state->progress.time = MAX(shard_state->progress.time, head->time);
    wall_reached(shard_state->progress.time);
    size_t slot = find_sender(shard_state, head->sender);
    sender_progress *sender = &shard_state->senders[slot];
    bytes *batch = &shard_state->unfinished[slot];
    sender->last_heard = shard_state->progress.time;
    if (head->batch > sender->batch) {
        sender->batch = head->batch;
        sender->closed = false;
        batch->size = 0;
    }
    if (head->batch != sender->batch || sender->closed || head->offset != batch->size) return true;
    if (!keep_piece(shard_state, batch, piece, error)) return false;
    if (batch->size < head->total) return true;
    *finished = apply_log_entries(shard_state, head->format, *batch, results, error);
    close_batch(shard_state, slot);
    return *finished;
}

/* ---- Snapshots: the progress, each sender with its unfinished batch, the gate, creation versions, and serials ---- */

typedef struct saved_sender {
    uint32_t size, unused;
    sender_progress progress;
} saved_sender;

/* Of an index that has had a field dropped. */
typedef struct saved_serials {
    uint64_t position; /* in the catalog */
    field_serials serials;
} saved_serials;

void shard_state_save(const shard_state *shard_state, bytes *out) {
    bytes_append(out, &shard_state->progress, sizeof shard_state->progress);
    for (size_t slot = 0; slot < shard_state->progress.sender_count; slot++)
        item_append(out, &(saved_sender){.progress = shard_state->senders[slot]}, sizeof(saved_sender),
                    shard_state->unfinished[slot].data, shard_state->unfinished[slot].size);
    write_gate_save(&shard_state->gate, out);
    for (size_t i = 0; i < shard_state->catalog->count; i++)
        bytes_append(out, &shard_state->catalog->entries[i]->creation_version, sizeof(uint64_t));
    for (size_t i = 0; i < shard_state->catalog->count; i++) {
        const field_serials *serials = &shard_state->catalog->entries[i]->field_serials;
        if (!field_serials_are_first(serials)) bytes_append(out, &(saved_serials){i, *serials}, sizeof(saved_serials));
    }
}

static bool load_entries(bytes saved, catalog *loaded) {
    size_t at = loaded->count * sizeof(uint64_t);
    if (saved.size < at || (saved.size - at) % sizeof(saved_serials) != 0) return false;
    for (size_t i = 0; i < loaded->count; i++) memcpy(&loaded->entries[i]->creation_version, saved.data + 8 * i, 8);
    for (saved_serials each; at < saved.size; at += sizeof each) {
        memcpy(&each, saved.data + at, sizeof each);
        if (each.position >= loaded->count) return false;
        loaded->entries[each.position]->field_serials = each.serials;
    }
    return true;
}

bool shard_state_load(shard_state *shard_state, uint64_t format, bytes saved, catalog *loaded, error *error) {
    log_progress progress;
    saved_sender senders[MAX_SENDERS];
    bytes unfinished[MAX_SENDERS] = {0}, batch;
    bool sound = saved.size >= sizeof progress, roomy = true;
    if (sound) {
        memcpy(&progress, saved.data, sizeof progress);
        saved.data += sizeof progress;
        saved.size -= sizeof progress;
    }
    sound = sound && progress.sender_count <= MAX_SENDERS;
    for (size_t slot = 0; sound && slot < progress.sender_count; slot++) {
        sound = item_take(&saved, &senders[slot], sizeof *senders, &batch);
        if (sound) bytes_append(&unfinished[slot], batch.data, batch.size);
        roomy &= !unfinished[slot].failed;
    }
    write_gate gate = {0};
    sound = sound && (format == 1 || write_gate_load(&gate, &saved));
    if (!sound || !roomy || !load_entries(saved, loaded)) {
        for (size_t slot = 0; slot < MAX_SENDERS; slot++) bytes_release(&unfinished[slot]);
        return roomy ? FAIL(error, UNAVAILABLE, "the snapshot is malformed") : FAIL_MEMORY(error);
    }
    for (size_t slot = 0; slot < MAX_SENDERS; slot++) {
        bytes_release(&shard_state->unfinished[slot]);
        shard_state->unfinished[slot] = unfinished[slot];
        if (slot < progress.sender_count) shard_state->senders[slot] = senders[slot].progress;
    }
    shard_state->gate = gate;
    pthread_mutex_lock(&shard_state->schema_lock);
    shard_state->progress = progress;
    catalog_exchange(shard_state->catalog, loaded);
    pthread_mutex_unlock(&shard_state->schema_lock);
    return true;
}
