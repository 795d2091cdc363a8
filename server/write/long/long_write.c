/* One long job, on a thread of its own. A write is applied first, within the memory and the time allowed. Then its
 * effects are logged, and only then do readers see it. If anything fails it is taken back.
 *
 * Where memory is short it goes on to the next of three ways:
 *
 *   1. Readers use a reader snapshot, and the write copies the blocks that it changes.
 *   2. It waits for a snapshot that is being saved, and changes the index in place while readers wait. A delete is
 *      previewed, logged and replayed instead, which needs no memory to go back.
 *   3. The same, after ending the streams and searches whose snapshots keep replaced blocks alive. */
#include "write/long/long_write.h"

/* ---- Applying, and then logging ---- */

/* The entry's description borrows the old fields, which live until the commit. */
static bool apply_then_log(long_write *self, reader_policy policy) {
    entry *entry = self->entry;
    write_begin(entry, policy);
    bool prepared = run_step(self, znear_prepare);
    bool fits = prepared && (write_only_deletes(&self->write) || write_stays_within_limit(entry));
    bool committing = fits && begin_commit(self);
    bool logged = committing && log_effects(self, &entry->info.config);
    if (prepared) (logged ? znear_commit : znear_abort)(entry->index);
    znear_forget(entry->index);
    write_end(entry);
    if (committing) end_commit(self);
    return prepared && !fits ? refuse_growth(self->catalog, &self->error) : logged;
}

/* ---- Choosing the way ---- */

static memory_priority priority_of(const long_write *self) {
    return self->job->size <= PART_BYTES ? write_priority(self->entry) : MEMORY_BULK;
}

static bool has_room_for_copies(const long_write *self) {
    size_t rows = mutation_deletes_where(&self->write.mutation) ? SIZE_MAX : mutation_rows(&self->write.mutation);
    size_t growth = write_only_deletes(&self->write) ? 0 : 3 * self->job->size + self->cost.table_bytes;
    return bytes_copied(self, rows) + growth <= memory_room(priority_of(self)) + self->entry->loose / 2;
}

static bool try_in_place(long_write *self) {
    self->lacked_memory = false;
    if (write_only_deletes(&self->write)) return log_then_delete(self);
    return become_closer(self) && (!entry_measure(self->entry) || await_saved_snapshot(self)) &&
           apply_then_log(self, READERS_WAIT);
}

static bool try_each_way(long_write *self) {
    if (has_room_for_copies(self)) {
        if (apply_then_log(self, READERS_USE_READER_SNAPSHOT)) return true;
        if (!self->lacked_memory) return false;
    }
    if (try_in_place(self)) return true;
    if (!self->lacked_memory) return false;
    size_t room = memory_room(MEMORY_BULK);
    if (become_closer(self) && await_saved_snapshot(self) && reclaim_memory(self, room) && try_in_place(self))
        return true;
    return self->lacked_memory && FAIL(&self->error, NO_MEMORY, NO_ROOM_FOR_WRITE);
}

static bool plan_claim(long_write *self) {
    return check_status(
        point_claim_plan(self->job->point_claim, &self->write, self->entry->index, self->time, deadline_watch(self)),
        &self->error);
}

static bool run_write(long_write *self) {
    arena arena = {.budget = SIZE_MAX};
    memory_set_priority(MEMORY_REQUEST);
    bool done = write_open(&self->write, self->job, self->entry, &arena, &self->error);
    bool claims = self->job->point_claim != NULL;
    if (done && claims) done = plan_claim(self);
    if (done && !(claims && mutation_rows(&self->write.mutation) == 0)) {
        memory_set_priority(priority_of(self));
        self->cost = write_estimate(&self->write, self->entry);
        done = write_has_room(&self->write, self->entry, self->cost, &self->error) && try_each_way(self);
        if (!done && self->cost.widening_bytes > 0) explain_widening(&self->error);
        end_evicting(self);
        give_back_holes(self->entry, self->catalog->max_bytes + self->catalog->max_bytes / 4);
    }
    write_close(&self->write, self->job, done ? NULL : &self->error);
    arena_release(&arena);
    return done;
}

void run_long_write(write_path *path, job *job, int64_t time) {
    database *database = path->database;
    long_write self = {path, &database->catalog, database->storage, job, .time = time};
    self.deadline = job->deadline != 0        ? job->deadline
                    : job->time_limit_us != 0 ? steady_us() + job->time_limit_us
                                              : INT64_MAX;
    self.entry = catalog_hold(self.catalog, job->index);
    bool locked =
        self.entry == NULL || fair_lock_take_watching(&self.entry->write_lock, HOLD_LONG, deadline_watch(&self));
    bool done = locked && !is_late(&self) ? (job->type == MUTATION_WRITE ? run_write : run_definition)(&self)
                                          : FAIL_TIMEOUT(&self.error);
    if (!done) job_refuse(job, &self.error);
    if (locked && self.entry != NULL) fair_lock_release(&self.entry->write_lock);
    path->closers -= self.is_closer;
    start_snapshot_if_due(path, false);
    entry_release(self.entry);
    entry_release(self.replaced);
}
