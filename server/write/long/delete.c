/* A delete that needs no memory to go back, since it is previewed and logged before it is applied in place. */
#include "write/long/long_write.h"

static bool replay_effects(long_write *self) {
    memory_priority priority = memory_set_priority(MEMORY_VITAL);
    effects effects = {&self->write, self->entry->index, self->entry->info.config.text_ids};
    arena arena = {0};
    bytes encoded = {0};
    bool applied = true;
    for (bool more = true; applied && more;) {
        struct effects before = effects;
        encoded.size = 0;
        more = effects_append_next(&effects, &arena, &encoded);
        if (more) applied = apply_logged(self->path, self->entry, encoded.data, encoded.size, self->time, &self->error);
        if (!encoded.failed) continue;
        bytes_release(&encoded); /* It is logged, so a lack of memory must be waited out. */
        usleep(POLL_US);
        effects = before;
        more = true;
    }
    bytes_release(&encoded);
    arena_release(&arena);
    memory_set_priority(priority);
    return applied;
}

static bool has_room_to_delete(long_write *self) {
    return !entry_measure(self->entry) || bytes_copied(self, self->write.outcome.applied) <= memory_room(MEMORY_BULK);
}

/* The index is closed, so no new snapshots come. */
static bool make_room_to_delete(long_write *self) {
    while (!has_room_to_delete(self)) {
        begin_evicting(self);
        if (!pause_briefly(self)) return false;
    }
    return true;
}

static bool delete_previewed(long_write *self) {
    entry *entry = self->entry;
    if (self->write.outcome.applied == 0) return true;
    bool is_short =
        self->write.outcome.applied <= ZNEAR_LONG_WORK &&
        bytes_copied(self, self->write.outcome.applied) <= MIN(memory_room(write_priority(entry)), memory_reserve());
    if (!is_short) {
        if (!become_closer(self) || (!has_room_to_delete(self) && !await_saved_snapshot(self))) return false;
        write_begin(entry, READERS_WAIT);
    }
    bool committing = (is_short || make_room_to_delete(self)) && begin_commit(self);
    bool logged = committing && log_effects(self, &entry->info.config);
    if (committing && !is_short) end_commit(self); /* It counts among `closers`, which holds off snapshots to disk. */
    if (is_short) write_begin(entry, READERS_BLOCK);
    bool applied = logged && replay_effects(self);
    write_end(entry);
    if (committing && is_short) end_commit(self);
    return applied;
}

bool log_then_delete(long_write *self) {
    memory_priority priority = memory_set_priority(MEMORY_REQUEST);
    bool deleted = run_step(self, preview_step) && delete_previewed(self);
    znear_forget(self->entry->index);
    memory_set_priority(priority);
    return deleted;
}
