#include "cluster/log/tentative.h"

#include "base/memory.h"
#include "catalog/lease.h"
#include "write/writer.h"

typedef struct attempt {
    const tentative_write *write;
    const verdict_source *verdicts;
    entry *entry;
    bool lacked_memory;
} attempt;

static znear_status prepare(const attempt *self, memory_priority priority) {
    const mutation *write = self->write->mutation;
    znear_batch batch = {write->changes, write->change_count, self->write->time, self->verdicts->watch};
    memory_priority before = memory_set_priority(priority);
    znear_status status = znear_prepare(self->entry->index, &batch, self->write->outcome);
    memory_set_priority(before);
    return status;
}

static bool try_once(attempt *self, reader_policy policy, memory_priority priority) {
    entry *entry = self->entry;
    error objection, unused;
    write_begin(entry, policy);
    znear_status status = prepare(self, priority);
    self->lacked_memory = status == ZNEAR_ENOMEM;
    bool accepted = false;
    if (status == ZNEAR_OK) {
        bool fits = !self->write->grows || write_stays_within_limit(entry) || refuse_growth(entry->home, &objection);
        accepted = verdict_accepts(self->verdicts, fits ? NULL : &objection, &unused);
        (accepted && !self->write->is_trial ? znear_commit : znear_abort)(entry->index);
    }
    znear_forget(entry->index);
    write_end(entry);
    return accepted;
}

/* Without the memory to keep the old state for readers, it changes the index in place while they wait. */
static bool try_each_way(attempt *self) {
    static const error no_room = {CODE(NO_MEMORY), NO_ROOM_FOR_WRITE};
    memory_priority priority = write_priority(self->entry);
    bool applied = try_once(self, READERS_USE_READER_SNAPSHOT, priority);
    if (self->lacked_memory) applied = try_once(self, READERS_WAIT, self->write->grows ? priority : MEMORY_VITAL);
    if (self->lacked_memory) verdict_accepts(self->verdicts, &no_room, &(error){0});
    return applied;
}

bool apply_tentative_write(catalog *catalog, const tentative_write *write, const verdict_source *verdicts) {
    const mutation *mutation = write->mutation;
    entry *target = catalog_hold(catalog, mutation->index);
    bool applied = false;
    if (target != NULL && target->index != NULL &&
        fair_lock_take_watching(&target->write_lock, HOLD_LONG, verdicts->watch)) {
        applied = points_suit_index(&target->info.config, mutation->dimension, mutation->geo, &(error){0}) &&
                  try_each_way(&(attempt){write, verdicts, target});
        fair_lock_release(&target->write_lock);
    }
    entry_release(target);
    return applied;
}
