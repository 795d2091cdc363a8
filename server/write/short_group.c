/* A group of short jobs: preview each, log their effects with one sync, and replay those. Nothing is copied, and
 * readers use the live index throughout. Without a log, each is just applied. A job that needs more is left for a long
 * write.
 *
 * A claim's search must see the claims before it, which a preview cannot show. So an index's claims are prepared
 * instead, in one transaction, while its readers use a snapshot. They share the group's sync, but not its previews: in
 * one group an index takes either claims or other jobs. */
#include "base/memory.h"
#include "disk/storage.h"
#include "write/writer.h"

enum { GROUP_WORK = 3 * ZNEAR_LONG_WORK, LOOKAHEAD = 64, SEARCH_US = 1000 };

/* An index that the group has claimed. */
typedef struct target {
    entry *entry;  /* NULL if there is none */
    bool opened;   /* it has been looked up, and any entry locked */
    bool busy;     /* a long write or read holds the index */
    bool changed;  /* by a job of this group */
    bool prepared; /* claims have opened a transaction, and readers use a snapshot */
    bool full;     /* it takes no more jobs in this group */
} target;

/* A job that is to be logged. */
typedef struct accepted {
    struct accepted *next;
    job *job;
    entry *made;       /* the index that the job creates */
    size_t start, end; /* of its effects in the log's section */
} accepted;

typedef struct runner {
    write_path *path;
    group *group;
    storage *storage;
    target targets[GROUP_INDEXES];
    arena arena, scratch;
    size_t work, bytes; /* estimated, of the jobs so far */
    bytes section;
    accepted *first, **last;
    bool broken; /* a prepared claim failed, which takes back those before it, so nothing is logged */
} runner;

static target *open_target(runner *self, const job *job) {
    target *target = &self->targets[job->claim];
    if (target->opened) return target;
    target->opened = true;
    target->entry = catalog_hold(&self->path->database->catalog, job->index);
    if (target->entry != NULL)
        target->busy = !(self->group->on_loop ? fair_lock_try : fair_lock_take_soon)(&target->entry->write_lock);
    return target;
}

static void close_targets(runner *self) {
    for (target *each = self->targets; each != self->targets + self->group->claim_count; each++) {
        if (each->entry == NULL) continue;
        if (!each->busy && each->entry->index != NULL) znear_forget(each->entry->index);
        if (!each->busy) fair_lock_release(&each->entry->write_lock);
        entry_release(each->entry);
    }
}

static void defer_as_long(job *job, target *target) {
    job->takes_long = true;
    target->full = true;
    job_defer(job);
}

static bool accept(runner *self, job *job, size_t start, entry *made) {
    accepted *noted = ARENA_ARRAY(&self->arena, accepted, 1);
    if (noted == NULL || self->section.failed) {
        self->section.failed = false;
        self->section.size = start;
        return false;
    }
    *noted = (accepted){NULL, job, made, start, self->section.size};
    *self->last = noted;
    self->last = &noted->next;
    self->targets[job->claim].changed = true;
    return true;
}

/* ---- Writes ---- */

/* Once it is logged a write must be applied, so it is short only if there is surely memory for it. */
static bool surely_fits(const runner *self, const entry *entry, size_t bytes) {
    size_t room = memory_room(write_priority(entry));
    return bytes <= memory_reserve() && self->bytes + bytes <= room;
}

/* It may be that a delete by region or filter finds few points, and soon. Only a preview can try that harmlessly. */
static bool may_be_short_search(const runner *self, const job *job, const engine_write *write) {
    return self->storage != NULL && job->rows == 0 && job->size <= 1024 && write_only_deletes(write);
}

static bool is_past(void *deadline) {
    return steady_us() > *(const int64_t *)deadline;
}

static bool append_effects(runner *self, job *job, const engine_write *write, const entry *entry) {
    size_t start = self->section.size;
    effects effects = {write, entry->index, entry->info.config.text_ids};
    if (job->point_claim == NULL && effects_equal_request(write))
        bytes_append(&self->section, job->mutation, job->size);
    else
        while (effects_append_next(&effects, &self->scratch, &self->section)) continue;
    return accept(self, job, start, NULL);
}

/* ZNEAR_ESTOPPED if it is not for this group. */
static znear_status preview(runner *self, job *job, engine_write *write, znear_cost cost) {
    const entry *entry = self->targets[job->claim].entry;
    bool searches = cost.work > ZNEAR_LONG_WORK;
    int64_t deadline = searches ? steady_us() + SEARCH_US : 0;
    znear_watch watch = {searches ? is_past : NULL, &deadline};
    /* Separate rows are checked alone against the live index, which does not have the group's earlier writes yet. */
    bool sifts_later = write->mutation.separate_rows && self->targets[job->claim].changed;
    write->mutation.separate_rows &= !sifts_later;
    znear_status status = write_run(write, entry->index, preview_step, self->group->time, watch);
    if (searches) self->work += (size_t)(steady_us() - deadline + SEARCH_US) * ZNEAR_LONG_WORK / SEARCH_US;
    if (sifts_later && status != ZNEAR_OK) return ZNEAR_ESTOPPED;
    if (status != ZNEAR_OK) return status;
    size_t applied = write->outcome.applied;
    size_t bytes = write_bytes_at_most(job->size, cost, applied);
    if (applied > ZNEAR_LONG_WORK || !surely_fits(self, entry, bytes)) return ZNEAR_ESTOPPED;
    self->work += searches ? applied : cost.work;
    self->bytes += bytes;
    return applied == 0 || append_effects(self, job, write, entry) ? ZNEAR_OK : ZNEAR_ENOMEM;
}

static znear_status apply_at_once(runner *self, job *job, engine_write *write, znear_cost cost) {
    entry *entry = self->targets[job->claim].entry;
    if (!surely_fits(self, entry,
                     write_bytes_at_most(job->size, cost, job->rows > 0 ? mutation_rows(&write->mutation) : cost.work)))
        return ZNEAR_ESTOPPED;
    self->work += cost.work;
    write_begin(entry, READERS_BLOCK);
    znear_status status = write_run(write, entry->index, znear_write, self->group->time, (znear_watch){0});
    write_end(entry);
    return status;
}

static void take_write(runner *self, job *job, target *target) {
    engine_write write;
    error error;
    if (!write_open(&write, job, target->entry, &self->arena, &error)) return job_refuse(job, &error);
    znear_cost cost = write_estimate(&write, target->entry);
    if (!write_has_room(&write, target->entry, cost, &error)) return job_refuse(job, &error);
    if (cost.work > ZNEAR_LONG_WORK && !may_be_short_search(self, job, &write)) return defer_as_long(job, target);

    znear_status status = (self->storage != NULL ? preview : apply_at_once)(self, job, &write, cost);
    target->full = status == ZNEAR_ESTOPPED || status == ZNEAR_ENOMEM; /* Its previews may have a part of this one. */
    if (status != ZNEAR_ESTOPPED) return write_close(&write, job, check_status(status, &error) ? NULL : &error);
    znear_free(write.row_errors);
    job->takes_long = !target->changed; /* Otherwise it may do once the jobs before it are applied. */
    job_defer(job);
}

/* Starts fetching what a run of one-row jobs will touch, so that their cache misses overlap. Returns the job after. */
static const job *prefetch_rows(runner *self, const job *first, entry *entry) {
    const znear_change *coming[LOOKAHEAD];
    size_t count = 0;
    const job *next = first;
    if (entry == NULL || entry->index == NULL || first->rows != 1 || first->next == NULL) return first->next;
    arena_reset(&self->scratch, SIZE_MAX);
    for (; next != NULL && count < LOOKAHEAD && next->claim == first->claim && next->rows == 1; next = next->next) {
        mutation mutation;
        if (mutation_decode(next->mutation, next->size, &self->scratch, &mutation) && mutation.change_count == 1 &&
            (mutation.dimension == 0 || mutation.dimension == (size_t)entry->info.config.dimension))
            coming[count++] = mutation.changes;
    }
    if (count < 2) return next;
    write_begin(entry, READERS_BLOCK);
    znear_prefetch(entry->index, coming, count);
    write_end(entry);
    return next;
}

/* ---- Claims ---- */

static znear_status plan_briefly(runner *self, job *job, engine_write *write, const entry *entry) {
    int64_t start = steady_us(), deadline = start + SEARCH_US;
    znear_status status =
        point_claim_plan(job->point_claim, write, entry->index, self->group->time, (znear_watch){is_past, &deadline});
    self->work += (size_t)(steady_us() - start) * ZNEAR_LONG_WORK / SEARCH_US;
    return status;
}

/* ZNEAR_ESTOPPED if it is not for this group. */
static znear_status prepare_claim(runner *self, job *job, engine_write *write, znear_cost cost) {
    target *target = &self->targets[job->claim];
    entry *entry = target->entry;
    znear_field needed[ZNEAR_MAX_FIELDS];
    size_t needed_count, bytes = write_bytes_at_most(job->size, cost, mutation_rows(&write->mutation));
    znear_status status = znear_precheck(
        znear_live(entry->index), &(znear_batch){write->mutation.changes, 1, self->group->time}, needed, &needed_count);
    if (status != ZNEAR_OK) return status;
    if (needed_count > 0 || !surely_fits(self, entry, bytes)) return ZNEAR_ESTOPPED;
    self->work += cost.work;
    self->bytes += bytes;
    if (!target->prepared) write_begin(entry, READERS_USE_READER_SNAPSHOT);
    target->prepared = target->changed = true;
    if (write_run(write, entry->index, znear_prepare, self->group->time, (znear_watch){0}) == ZNEAR_OK &&
        append_effects(self, job, write, entry))
        return ZNEAR_OK;
    self->broken = target->full = true; /* It was checked, so only memory can have been lacking. */
    return ZNEAR_ENOMEM;
}

static void take_claim(runner *self, job *job, target *target) {
    engine_write write;
    error error;
    target->full = target->changed && !target->prepared;
    if (target->full) return job_defer(job);
    if (!write_open(&write, job, target->entry, &self->arena, &error)) return job_refuse(job, &error);
    znear_status status = plan_briefly(self, job, &write, target->entry);
    if (status == ZNEAR_OK && mutation_rows(&write.mutation) > 0) {
        znear_cost cost = write_estimate(&write, target->entry);
        if (!write_has_room(&write, target->entry, cost, &error)) return job_refuse(job, &error);
        if (cost.work > ZNEAR_LONG_WORK) return defer_as_long(job, target);
        status = (self->storage != NULL ? prepare_claim : apply_at_once)(self, job, &write, cost);
    }
    if (status == ZNEAR_ESTOPPED) return defer_as_long(job, target);
    write_close(&write, job, check_status(status, &error) ? NULL : &error);
}

static void end_claims(runner *self, bool logged) {
    for (target *each = self->targets; each != self->targets + self->group->claim_count; each++) {
        if (!each->prepared) continue;
        (logged ? znear_commit : znear_abort)(each->entry->index);
        write_end(each->entry);
    }
}

/* ---- Creating and dropping ---- */

/* Freeing much memory takes long, and so may stopping a rebuild. */
static bool is_long_drop(const job *job, const entry *entry) {
    return job->type == MUTATION_DROP && entry != NULL && (entry->needed > SMALL_INDEX_BYTES || entry->info.rebuilding);
}

static void take_definition(runner *self, job *job, target *target) {
    target->full = true;
    if (target->changed) return job_defer(job);
    if (is_long_drop(job, target->entry)) return defer_as_long(job, target);
    entry *made;
    error error;
    size_t start = self->section.size;
    if (!definition_prepare(&self->path->database->catalog, job, target->entry, &made, &error))
        return job_refuse(job, &error);
    bytes_append(&self->section, job->mutation, job->size);
    if (accept(self, job, start, made)) return;
    if (made != NULL) catalog_discard(made);
    check_status(ZNEAR_ENOMEM, &error);
    job_refuse(job, &error);
}

/* ---- The group ---- */

static void take_jobs(runner *self) {
    const job *unfetched = self->group->jobs.first;
    int64_t now = 0;
    for (job *job = self->group->jobs.first; job != NULL; job = job->next) {
        error error;
        target *target = &self->targets[job->claim];
        if (job->deadline != 0 && now == 0) now = steady_us();
        bool waits = job->queue->deferring || target->full || self->work > GROUP_WORK ||
                     (target->prepared && job->point_claim == NULL);
        if (!waits) open_target(self, job);
        if (job == unfetched)
            unfetched =
                waits || target->busy || job->point_claim != NULL ? job->next : prefetch_rows(self, job, target->entry);
        if (waits) {
            job_defer(job);
        } else if (!job_is_in_time(job, now, &error)) {
            job_refuse(job, &error);
        } else if (target->busy) {
            job->takes_long = !self->group->on_loop;
            job_defer(job);
        } else if (job->point_claim != NULL) {
            take_claim(self, job, target);
        } else {
            (job->type == MUTATION_WRITE ? take_write : take_definition)(self, job, target);
        }
    }
}

static void publish(runner *self, const accepted *logged) {
    entry *entry = self->targets[logged->job->claim].entry;
    if (logged->job->point_claim != NULL) return; /* It is applied already. */
    if (logged->made != NULL) return catalog_publish(logged->made);
    if (logged->job->type == MUTATION_DROP) return catalog_drop(entry);
    error error;
    write_begin(entry, READERS_BLOCK);
    if (!apply_logged(self->path, entry, self->section.data + logged->start, logged->end - logged->start,
                      self->group->time, &error))
        job_refuse(logged->job, &error);
    write_end(entry);
}

/* Even a job with no effect was judged by the writes before it, which now never happen. */
static void refuse_unlogged(runner *self, const error *error) {
    for (const accepted *each = self->first; each != NULL; each = each->next)
        if (each->made != NULL) catalog_discard(each->made);
    for (job *job = self->group->jobs.first; job != NULL; job = job->next)
        if (!job->deferred && !job->refused && self->targets[job->claim].changed) job_refuse(job, error);
}

static void commit(runner *self) {
    write_path *path = self->path;
    error error;
    pthread_rwlock_rdlock(&path->commit_gate);
    bool logged = self->broken ? FAIL_MEMORY(&error)
                               : self->storage == NULL ||
                                     wal_append_effects(&self->storage->wal, &self->section, self->group->time, &error);
    if (self->storage != NULL) scheduler_pass_log_turn(&path->scheduler, self->group);
    if (!logged) refuse_unlogged(self, &error);
    end_claims(self, logged);
    for (const accepted *each = self->first; logged && each != NULL; each = each->next) publish(self, each);
    pthread_rwlock_unlock(&path->commit_gate);
}

void run_short_group(write_path *path, group *group) {
    runner self; /* It is large, so only the targets in use are set. */
    self.path = path;
    self.group = group;
    self.storage = path->database->storage;
    memset(self.targets, 0, group->claim_count * sizeof *self.targets);
    self.arena = self.scratch = (arena){.budget = SIZE_MAX};
    self.work = self.bytes = 0;
    self.section = (bytes){0};
    self.first = NULL;
    self.broken = false;
    self.last = &self.first;

    memory_priority before = memory_set_priority(MEMORY_VITAL);
    take_jobs(&self);
    if (self.first != NULL || self.broken) commit(&self);
    close_targets(&self);
    arena_release(&self.arena);
    arena_release(&self.scratch);
    bytes_release(&self.section);
    start_snapshot_if_due(path, false);
    memory_set_priority(before);
}
