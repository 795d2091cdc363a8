/* One long job, on a thread of its own. A write is applied first, within the memory and the time allowed. Then its
 * effects are logged, and only then do readers see it. If anything fails it is taken back.
 *
 * Where memory is short it goes on to the next of three ways:
 *
 *   1. Readers use a stand-in, and the write copies the blocks that it changes.
 *   2. It waits for a snapshot that is being saved, and changes the index in place while readers wait. A delete is
 *      previewed, logged and replayed instead, which needs no memory to go back.
 *   3. The same, after ending the streams and searches whose snapshots keep replaced blocks alive. */
#include <unistd.h>

#include "base/memory.h"
#include "db/writer.h"
#include "disk/storage.h"

enum { PART_BYTES = 1 << 20, LITTLE_BYTES = 1 << 20, POLL_US = 5000, SETTLE_US = 600000 };

typedef struct long_write {
    write_path *path;
    catalog *catalog;
    storage *storage;
    job *job;
    entry *entry;
    int64_t time, deadline;
    engine_write write;
    znear_cost cost;
    bool has_large_write; /* the path's lock */
    bool lacked_memory;   /* in the latest try, and more might help */
    problem problem;
} long_write;

static bool is_late(void *context) {
    return steady_us() > ((const long_write *)context)->deadline;
}

static znear_watch deadline_watch(long_write *self) {
    return (znear_watch){is_late, self};
}

static bool pause_briefly(long_write *self) {
    usleep(POLL_US);
    return !is_late(self) || REFUSE_LATE(&self->problem);
}

/* ---- Logging ---- */

static bool take_large_write(long_write *self) {
    if (!self->has_large_write)
        self->has_large_write = fair_lock_take_watching(&self->path->large_write, HOLD_LONG, deadline_watch(self));
    return self->has_large_write || REFUSE_LATE(&self->problem);
}

/* This is the last moment at which the write can be late. */
static bool begin_commit(long_write *self) {
    enum { FEW_ROWS = 4096 };

    bool is_large = self->job->size > PART_BYTES || self->write.outcome.applied > FEW_ROWS;
    if (is_large && self->storage != NULL && !take_large_write(self)) return false;
    if (is_late(self)) return REFUSE_LATE(&self->problem);
    if (!self->has_large_write) pthread_rwlock_rdlock(&self->path->commit_gate);
    return true;
}

static void end_commit(long_write *self) {
    if (!self->has_large_write) pthread_rwlock_unlock(&self->path->commit_gate);
}

/* Records on their way to the log. A large write goes in parts, so that other writes get in between. */
typedef struct log_output {
    bytes pending;
    uint64_t first_part; /* 0 until there is one */
} log_output;

static bool flush_parts(long_write *self, log_output *out, const bytes *records, size_t *sent) {
    for (*sent = 0; self->has_large_write && records->size - *sent > PART_BYTES; *sent += PART_BYTES)
        if (!log_append_part(&self->storage->log, &out->first_part, false, &(bytes){records->data + *sent, PART_BYTES},
                             self->time, &self->problem))
            return false;
    return true;
}

static bool flush_all(long_write *self, log_output *out, const bytes *records) {
    size_t sent;
    if (records->failed) return REFUSE_MEMORY(&self->problem);
    if (!flush_parts(self, out, records, &sent)) return false;
    bytes rest = {records->data + sent, records->size - sent};
    return out->first_part != 0
               ? log_append_part(&self->storage->log, &out->first_part, true, &rest, self->time, &self->problem)
               : log_append_effects(&self->storage->log, &rest, self->time, &self->problem);
}

static bool fields_differ(const znear_config *a, const znear_config *b) {
    for (size_t i = 0; i < MIN(a->field_count, b->field_count); i++)
        if (a->fields[i].type != b->fields[i].type) return true;
    return a->field_count != b->field_count;
}

/* `before` has the types that the fields had. */
static bool log_effects(long_write *self, const znear_config *before) {
    if (self->storage == NULL || self->write.outcome.applied == 0) return true;
    memory_priority priority = memory_set_priority(MEMORY_VITAL);
    znear_info after;
    znear_describe(znear_live(self->entry->index), &after);
    effects effects = {&self->write, self->entry->index, after.config.text_ids};
    log_output out = {0};
    arena arena = {0};
    if (fields_differ(before, &after.config))
        record_encode(&(record){RECORD_FIELDS,
                                self->job->index,
                                {.fields = after.config.fields, .field_count = after.config.field_count}},
                      &out.pending);
    bool logged = true;
    for (size_t sent; logged && effects_append_next(&effects, &arena, &out.pending);) {
        logged = flush_parts(self, &out, &out.pending, &sent);
        bytes_drop_front(&out.pending, sent);
    }
    logged = logged && flush_all(self, &out, &out.pending);
    bytes_release(&out.pending);
    arena_release(&arena);
    memory_set_priority(priority);
    return logged;
}

/* ---- Applying, and then logging ---- */

static bool run_step(long_write *self, write_step *step) {
    znear_status status = write_run(&self->write, self->entry->index, step, self->time, deadline_watch(self));
    self->lacked_memory = status == ZNEAR_ENOMEM;
    return engine_did(status, &self->problem);
}

/* Memory is taken in chunks, so the write that fills the indexes may take them a little past their limit. */
static bool stays_within_limit(long_write *self) {
    const catalog *catalog = self->catalog;
    size_t slack = MIN(catalog->max_bytes / 16, 4 << 20);
    entry_measure(self->entry);
    return catalog->needed - MIN(slack, catalog->needed) <= catalog->max_bytes || write_only_deletes(&self->write);
}

/* The entry's description borrows the old fields, which live until the commit. */
static bool apply_then_log(long_write *self, reader_policy policy) {
    entry *entry = self->entry;
    write_begin(entry, policy);
    bool prepared = run_step(self, znear_prepare);
    bool fits = prepared && stays_within_limit(self);
    bool committing = fits && begin_commit(self);
    bool logged = committing && log_effects(self, &entry->info.config);
    if (prepared) (logged ? znear_commit : znear_abort)(entry->index);
    znear_forget(entry->index);
    write_end(entry);
    if (committing) end_commit(self);
    return prepared && !fits ? refuse_growth(self->catalog, &self->problem) : logged;
}

/* ---- Logging a delete, and then applying it ---- */

/* At most, while a snapshot is open. A delete by region or filter has an unknown number of rows. */
static size_t bytes_copied(const long_write *self, size_t rows) {
    size_t whole = self->cost.most_copied;
    return rows < whole / self->cost.row_bytes ? rows * self->cost.row_bytes : whole;
}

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
        if (more)
            applied = apply_logged(self->path, self->entry, encoded.data, encoded.size, self->time, &self->problem);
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

static bool await_saved_snapshot(long_write *self) {
    if (!take_large_write(self)) return false; /* No other can start now. */
    while (self->storage != NULL && self->storage->saving)
        if (!pause_briefly(self)) return false;
    return true;
}

/* Tells those who have snapshots to let go. The index is closed. */
static void begin_evicting(long_write *self) {
    if (atomic_exchange(&self->entry->evicting, true)) return;
    self->catalog->evicting++;
    znear_stop_rebuild(self->entry->index);
}

static void end_evicting(long_write *self) {
    if (atomic_exchange(&self->entry->evicting, false)) self->catalog->evicting--;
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
    bool is_short = self->write.outcome.applied <= ZNEAR_LONG_WORK &&
                    bytes_copied(self, self->write.outcome.applied) <= MIN(memory_room(MEMORY_BULK), memory_reserve());
    if (!is_short) {
        if (!take_large_write(self) || (!has_room_to_delete(self) && !await_saved_snapshot(self))) return false;
        write_begin(entry, READERS_WAIT);
    }
    bool committing = (is_short || make_room_to_delete(self)) && begin_commit(self);
    bool logged = committing && log_effects(self, &entry->info.config);
    if (is_short) write_begin(entry, READERS_BLOCK);
    bool applied = logged && replay_effects(self);
    write_end(entry);
    if (committing) end_commit(self);
    return applied;
}

static bool log_then_delete(long_write *self) {
    memory_priority priority = memory_set_priority(MEMORY_REQUEST);
    bool deleted = run_step(self, preview_step) && delete_previewed(self);
    znear_forget(self->entry->index);
    memory_set_priority(priority);
    return deleted;
}

/* ---- Choosing the way ---- */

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

/* False if that gained nothing. */
static bool reclaim_memory(long_write *self) {
    size_t before = memory_room(MEMORY_BULK);
    bool had_snapshots = entry_measure(self->entry);
    bool others_hold = self->catalog->loose - self->entry->loose > self->catalog->max_bytes / 32 + LITTLE_BYTES;
    if ((had_snapshots || others_hold) && !await_evictions(self)) return false;
    entry_measure(self->entry);
    give_back_holes(self->entry, 0);
    return had_snapshots || memory_room(MEMORY_BULK) > before + LITTLE_BYTES;
}

static bool has_room_for_copies(const long_write *self) {
    size_t rows = self->job->rows;
    for (size_t i = 0; i < self->write.record.change_count; i++)
        if (self->write.record.changes[i].action == ZNEAR_DELETE_WHERE) rows = SIZE_MAX;
    size_t growth = write_only_deletes(&self->write) ? 0 : 3 * self->job->size + self->cost.table_bytes;
    return bytes_copied(self, rows) + growth <= memory_room(MEMORY_BULK) + self->entry->loose / 2;
}

static bool try_in_place(long_write *self) {
    self->lacked_memory = false;
    if (write_only_deletes(&self->write)) return log_then_delete(self);
    return await_saved_snapshot(self) && apply_then_log(self, READERS_WAIT);
}

static bool try_each_way(long_write *self) {
    if (has_room_for_copies(self)) {
        if (apply_then_log(self, READERS_USE_STAND_IN)) return true;
        if (!self->lacked_memory) return false;
    }
    if (try_in_place(self)) return true;
    if (!self->lacked_memory) return false;
    if (await_saved_snapshot(self) && reclaim_memory(self) && try_in_place(self)) return true;
    return self->problem.code == CODE(NO_MEMORY) && refuse_growth(self->catalog, &self->problem);
}

static bool run_write(long_write *self) {
    arena arena = {.budget = SIZE_MAX};
    memory_set_priority(MEMORY_REQUEST);
    bool done = write_open(&self->write, self->job, self->entry, &arena, &self->problem);
    memory_set_priority(MEMORY_BULK);
    if (done) {
        self->cost = write_estimate(&self->write, self->entry);
        done = write_has_room(&self->write, self->entry, self->cost, &self->problem) && try_each_way(self);
        end_evicting(self);
        give_back_holes(self->entry, self->catalog->max_bytes + self->catalog->max_bytes / 4);
    }
    write_close(&self->write, self->job, done ? NULL : &self->problem);
    arena_release(&arena);
    return done;
}

/* ---- Creating and dropping ---- */

static bool run_definition(long_write *self) {
    job *job = self->job;
    entry *made;
    if (!definition_prepare(self->catalog, job, self->entry, &made, &self->problem)) return false;
    bool committing = begin_commit(self);
    memory_set_priority(MEMORY_VITAL);
    bool logged =
        committing && (self->storage == NULL || flush_all(self, &(log_output){0}, &(bytes){job->record, job->size}));
    memory_set_priority(MEMORY_BULK);
    if (made != NULL)
        (logged ? catalog_publish : catalog_discard)(made);
    else if (logged)
        catalog_drop(self->entry);
    if (committing) end_commit(self);
    return logged;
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
    bool done = locked && !is_late(&self) ? (job->type == RECORD_WRITE ? run_write : run_definition)(&self)
                                          : REFUSE_LATE(&self.problem);
    if (!done) job_refuse(job, &self.problem);
    if (locked && self.entry != NULL) fair_lock_release(&self.entry->write_lock);
    start_snapshot_if_due(path, self.has_large_write);
    if (self.has_large_write) fair_lock_release(&path->large_write);
    entry_release(self.entry);
}
