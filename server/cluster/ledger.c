#include "cluster/ledger.h"

#include "cluster/obey.h"

enum { UNFINISHED_MS = 120000 };

void ledger_init(ledger *ledger, catalog *catalog, const atomic_bool *closing) {
    *ledger = (struct ledger){.catalog = catalog, .closing = closing, .defining = PTHREAD_MUTEX_INITIALIZER};
}

void ledger_destroy(ledger *ledger) {
    for (size_t i = 0; i < MAX_SENDERS; i++) bytes_release(&ledger->unfinished[i]);
    arena_release(&ledger->arena);
}

static void close_batch(ledger *ledger, size_t slot) {
    ledger->senders[slot].closed = true;
    bytes_release(&ledger->unfinished[slot]);
}

/* A new sender takes the place of the one that has been silent longest. */
static size_t find_sender(ledger *ledger, uint64_t id) {
    size_t found = MAX_SENDERS, oldest = 0;
    for (size_t slot = 0; slot < ledger->mark.sender_count; slot++) {
        const sender_mark *sender = &ledger->senders[slot];
        if (!sender->closed && ledger->mark.time - sender->last_heard > UNFINISHED_MS) close_batch(ledger, slot);
        if (sender->last_heard < ledger->senders[oldest].last_heard) oldest = slot;
        if (sender->id == id) found = slot;
    }
    if (found != MAX_SENDERS) return found;
    found = ledger->mark.sender_count < MAX_SENDERS ? ledger->mark.sender_count++ : oldest;
    ledger->senders[found] = (sender_mark){.id = id};
    close_batch(ledger, found);
    return found;
}

static bool keep_piece(ledger *ledger, bytes *batch, const bytes *piece, error *error) {
    for (;;) {
        bytes_append(batch, piece->data, piece->size);
        if (!batch->failed) return true;
        batch->failed = false;
        if (!await_memory(ledger, error)) return false;
    }
}

bool ledger_take(ledger *ledger, const piece_head *head, const bytes *piece, bool *finished, bytes *results,
                 error *error) {
    *finished = false;
    if (!log_format_is_known(head->format))
        return FAIL(error, UNSUPPORTED, "the log has format %u, and znear %s reads only formats %d to %d", head->format,
                    znear_version(), OLDEST_LOG_FORMAT, LOG_FORMAT);
    ledger->mark.time = MAX(ledger->mark.time, head->time);
    wall_reached(ledger->mark.time);
    size_t slot = find_sender(ledger, head->sender);
    sender_mark *sender = &ledger->senders[slot];
    bytes *batch = &ledger->unfinished[slot];
    sender->last_heard = ledger->mark.time;
    if (head->batch > sender->batch) {
        sender->batch = head->batch;
        sender->closed = false;
        batch->size = 0;
    }
    if (head->batch != sender->batch || sender->closed || head->offset != batch->size) return true;
    if (!keep_piece(ledger, batch, piece, error)) return false;
    if (batch->size < head->total) return true;
    *finished = obey_orders(ledger, head->format, *batch, results, error);
    close_batch(ledger, slot);
    return *finished;
}

/* ---- Snapshots: the mark, each sender with its unfinished batch, and each entry's birth ---- */

typedef struct saved_sender {
    uint32_t size, unused;
    sender_mark mark;
} saved_sender;

void ledger_save(const ledger *ledger, bytes *out) {
    bytes_append(out, &ledger->mark, sizeof ledger->mark);
    for (size_t slot = 0; slot < ledger->mark.sender_count; slot++)
        item_append(out, &(saved_sender){.mark = ledger->senders[slot]}, sizeof(saved_sender),
                    ledger->unfinished[slot].data, ledger->unfinished[slot].size);
    for (size_t i = 0; i < ledger->catalog->count; i++)
        bytes_append(out, &ledger->catalog->entries[i]->born, sizeof(uint64_t));
}

bool ledger_load(ledger *ledger, bytes saved, catalog *loaded, error *error) {
    ledger_mark mark;
    saved_sender senders[MAX_SENDERS];
    bytes unfinished[MAX_SENDERS] = {0}, batch;
    bool sound = saved.size >= sizeof mark, roomy = true;
    if (sound) {
        memcpy(&mark, saved.data, sizeof mark);
        saved.data += sizeof mark;
        saved.size -= sizeof mark;
    }
    sound = sound && mark.sender_count <= MAX_SENDERS;
    for (size_t slot = 0; sound && slot < mark.sender_count; slot++) {
        sound = item_take(&saved, &senders[slot], sizeof *senders, &batch);
        if (sound) bytes_append(&unfinished[slot], batch.data, batch.size);
        roomy &= !unfinished[slot].failed;
    }
    if (!sound || !roomy || saved.size != loaded->count * sizeof(uint64_t)) {
        for (size_t slot = 0; slot < MAX_SENDERS; slot++) bytes_release(&unfinished[slot]);
        return roomy ? FAIL(error, UNAVAILABLE, "the snapshot is malformed") : FAIL_MEMORY(error);
    }
    for (size_t i = 0; i < loaded->count; i++) memcpy(&loaded->entries[i]->born, saved.data + 8 * i, 8);
    for (size_t slot = 0; slot < MAX_SENDERS; slot++) {
        bytes_release(&ledger->unfinished[slot]);
        ledger->unfinished[slot] = unfinished[slot];
        if (slot < mark.sender_count) ledger->senders[slot] = senders[slot].mark;
    }
    pthread_mutex_lock(&ledger->defining);
    ledger->mark = mark;
    catalog_exchange(ledger->catalog, loaded);
    pthread_mutex_unlock(&ledger->defining);
    return true;
}
