/* Making room for a long write on a server that is nearly full. */
#include "write/long/long_write.h"

enum { LITTLE_BYTES = 1 << 20, SETTLE_US = 600000 };

/* Writes that overlap could put a snapshot off for ever, so they let an overdue one go first. */
bool become_closer(long_write *self) {
    write_path *path = self->path;
    if (self->is_closer || self->storage == NULL) return true;
    while (storage_snapshot_is_overdue(self->storage) && !self->storage->saving) {
        start_snapshot_if_due(path, false);
        if (!pause_briefly(self)) return false;
    }
    pthread_rwlock_rdlock(&path->commit_gate);
    path->closers++;
    pthread_rwlock_unlock(&path->commit_gate);
    self->is_closer = true;
    return true;
}

bool await_saved_snapshot(long_write *self) {
    while (self->storage != NULL && self->storage->saving)
        if (!pause_briefly(self)) return false;
    return true;
}

void begin_evicting(long_write *self) {
    if (atomic_exchange(&self->entry->evicting, true)) return;
    self->catalog->evicting++;
    znear_stop_rebuild(self->entry->index);
}

void end_evicting(long_write *self) {
    if (atomic_exchange(&self->entry->evicting, false)) self->catalog->evicting--;
}

/* Ends snapshots, and waits while upkeep gives back what they kept. */
static bool await_evictions(long_write *self) {
    write_begin(self->entry, READERS_WAIT);
    begin_evicting(self);
    write_end(self->entry);
    size_t best = memory_room(MEMORY_BULK);
    for (int64_t gained_at = steady_us(); steady_us() - gained_at < SETTLE_US;) {
        if (!pause_briefly(self)) return false;
        if (memory_room(MEMORY_BULK) < best + LITTLE_BYTES) continue;
        best = memory_room(MEMORY_BULK);
        gained_at = steady_us();
    }
    return true;
}

/* It ends no snapshot for a write that would not fit even so. */
bool reclaim_memory(long_write *self, size_t room_before) {
    bool had_snapshots = entry_measure(self->entry);
    bool others_hold = self->catalog->loose - self->entry->loose > self->catalog->max_bytes / 32 + LITTLE_BYTES;
    bool may_fit =
        write_only_deletes(&self->write) || znear_measure(self->entry->index).lacked <= catalog_room(self->catalog);
    if (may_fit && (had_snapshots || others_hold) && !await_evictions(self)) return false;
    entry_measure(self->entry);
    give_back_holes(self->entry, 0);
    return (may_fit && had_snapshots) || memory_room(MEMORY_BULK) > room_before + LITTLE_BYTES;
}
