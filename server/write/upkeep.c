#include "write/upkeep.h"

#include "base/memory.h"
#include "catalog/lease.h"
#include "disk/storage.h"

enum { STEP_US = 1000, ROUND_US = 200000, STEP_POINTS = 1024 };

/* So that a restart need not train again. If this is lost, that is all it costs. */
static void log_training(storage *storage, entry *entry) {
    if (storage == NULL || entry->info.trainings <= entry->trainings_logged) return;
    bytes encoded = {0};
    error ignored;
    mutation_encode(&(mutation){MUTATION_TRAINING, name_text(&entry->name), .training = entry->info.training},
                    &encoded);
    if (!encoded.failed)
        wal_append_effects(&storage->wal, &encoded, 1, &ignored); /* A training does not depend on the time. */
    bytes_release(&encoded);
    entry->trainings_logged = entry->info.trainings;
}

/* With no snapshot open, a short step takes little memory and gives more back. */
static bool tidy_once(entry *entry, bool is_long, int64_t time) {
    size_t done;
    memory_priority before = memory_set_priority(is_long || entry_measure(entry) ? MEMORY_BULK : MEMORY_VITAL);
    write_begin(entry, is_long ? READERS_USE_READER_SNAPSHOT : READERS_BLOCK);
    znear_status status = znear_tidy(entry->index, time, STEP_POINTS, &done);
    write_end(entry);
    memory_set_priority(before);
    return status == ZNEAR_OK && done > 0;
}

/* It reclaims no expired points, since the log may not say yet that their time has come. */
void give_back_holes(entry *entry, size_t tolerated) {
    enum { FEW_HOLES = 4 << 20 };

    const catalog *catalog = entry->home;
    for (int rests = 0; rests < 2 && catalog->needed + catalog->loose > tolerated && entry->loose > FEW_HOLES;) {
        if (entry_measure(entry) || znear_takes_long(entry->index, NULL)) return;
        rests += !tidy_once(entry, false, 1); /* It rests at the end of a round, wherever that began. */
    }
}

/* Returns whether the index has more to do at once. One that a long write holds is left for the next round. */
static bool tidy_index(upkeep *self, entry *entry, int64_t until) {
    if (entry->index == NULL || !fair_lock_take_soon(&entry->write_lock)) return false;
    bool more = entry->state == ENTRY_IN_USE;
    for (bool is_first = true; more && (is_first || steady_us() < until); is_first = false) {
        bool is_long = znear_takes_long(entry->index, NULL);
        if (is_long) fair_lock_lengthen(&entry->write_lock);
        more = tidy_once(entry, is_long, self->reclaim_until); /* Read under the lock, since a rewind lowers it. */
    }
    if (entry->state == ENTRY_IN_USE) log_training(self->storage, entry);
    fair_lock_release(&entry->write_lock);
    return more;
}

bool upkeep_step(void *context) {
    upkeep *self = context;
    int64_t start = steady_us();
    if (start < self->next_round) return false;
    for (entry *entry; (entry = catalog_hold_at(self->catalog, self->position)) != NULL;) {
        const upkeep_guard *guard = &self->guard;
        if (guard->enter == NULL || guard->enter(guard->context, entry)) {
            self->busy |= tidy_index(self, entry, steady_us() + STEP_US);
            if (guard->leave != NULL) guard->leave(guard->context);
        }
        self->position++;
        entry_release(entry);
        if (steady_us() > start + STEP_US) return true;
    }
    bool more = self->busy;
    self->busy = false;
    self->position = 0;
    self->next_round = more ? 0 : start + ROUND_US;
    return more;
}
