#include "db/writer.h"

#include <unistd.h>

#include "base/memory.h"
#include "disk/storage.h"

/* ---- Admitting ---- */

bool write_open(engine_write *write, job *job, entry *entry, arena *arena, problem *problem) {
    *write = (engine_write){.arena = arena, .outcome.fates = job->outcome.fates};
    if (entry == NULL) return refuse_unknown_index(job->index, problem);
    if (!entry_check_type(entry, ENTRY_INDEX, problem)) return false;
    if (!record_decode(job->record, job->size, arena, &write->record)) return REFUSE_MEMORY(problem);
    return points_suit_index(&entry->info.config, write->record.dimension, write->record.geo, problem);
}

void write_close(engine_write *write, job *job, const problem *refusal) {
    job->row_problems = write->row_problems;
    if (refusal != NULL) return job_refuse(job, refusal);
    write_spread_fates(write, job->rows);
    job->outcome = write->outcome;
}

bool write_only_deletes(const engine_write *write) {
    for (size_t i = 0; i < write->record.change_count; i++) {
        const znear_change *change = &write->record.changes[i];
        if ((change->action == ZNEAR_PUT || change->action == ZNEAR_UPDATE) && change->count > 0) return false;
    }
    return true;
}

znear_cost write_estimate(const engine_write *write, const entry *entry) {
    return znear_estimate(entry->index, &(znear_batch){write->record.changes, write->record.change_count});
}

bool refuse_growth(const catalog *catalog, problem *problem) {
    return REFUSE(problem, NO_MEMORY, "the indexes take %zu bytes, and --max-memory, %zu, has no room for this write",
                  (size_t)catalog->needed, catalog->max_bytes);
}

/* A larger table of ids adds at least a quarter of its size. Finding that out by trying would take a long time. */
bool write_has_room(const engine_write *write, const entry *entry, znear_cost cost, problem *problem) {
    bool surely_grows = cost.work > ZNEAR_LONG_WORK && record_rows(&write->record) <= ZNEAR_LONG_WORK;
    return catalog_room(entry->home) > (surely_grows ? cost.table_bytes / 4 : 0) || write_only_deletes(write) ||
           refuse_growth(entry->home, problem);
}

znear_status preview_step(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    bool known;
    znear_status status = znear_preview(index, batch, outcome, &known);
    return status == ZNEAR_OK && !known ? ZNEAR_ESTOPPED : status;
}

/* ---- Creating and dropping ---- */

bool definition_prepare(catalog *catalog, job *job, const entry *existing, entry **made, problem *problem) {
    *made = NULL;
    if (job->type == RECORD_DROP) return existing != NULL || refuse_unknown_index(job->index, problem);
    arena arena = {.budget = SIZE_MAX};
    record record;
    bool prepared = record_decode(job->record, job->size, &arena, &record)
                        ? catalog_prepare(catalog, &record, &job->built, made, problem)
                        : REFUSE_MEMORY(problem);
    arena_release(&arena);
    if (!prepared || catalog_room(catalog) > 0) return prepared;
    catalog_discard(*made);
    *made = NULL;
    return refuse_growth(catalog, problem);
}

/* ---- Applying ---- */

static znear_status replay(entry *entry, const uint8_t *encoded, size_t size, int64_t time, arena *arena) {
    record record;
    arena_reset(arena, SIZE_MAX);
    if (!record_decode(encoded, size, arena, &record)) return ZNEAR_ENOMEM;
    return znear_replay(entry->index, &(znear_batch){record.changes, record.change_count, time}, NULL);
}

bool apply_logged(write_path *path, entry *entry, const uint8_t *records, size_t size, int64_t time, problem *problem) {
    memory_priority before = memory_set_priority(MEMORY_VITAL);
    arena arena = {0};
    znear_status status = ZNEAR_OK;
    for (size_t at = 0, each; at < size && status == ZNEAR_OK; at += each) {
        each = record_size(records + at, size - at);
        while ((status = replay(entry, records + at, each, time, &arena)) == ZNEAR_ENOMEM) usleep(10000);
    }
    arena_release(&arena);
    memory_set_priority(before);
    if (status == ZNEAR_OK) return true;
    describe_problem(problem, CODE(OUTCOME_UNKNOWN), "a logged write could not be applied: %s", znear_error());
    if (path->database->storage != NULL) log_break(&path->database->storage->log, problem);
    return false;
}

void start_snapshot_if_due(write_path *path, bool has_parts_lock) {
    database *database = path->database;
    if (database->storage == NULL || path->closers > 0 || !storage_snapshot_is_due(database->storage)) return;
    if (!has_parts_lock && !fair_lock_try(&path->parts_lock)) return; /* Its holder will. */
    pthread_rwlock_wrlock(&path->commit_gate);
    if (path->closers == 0 && storage_snapshot_is_due(database->storage))
        storage_start_snapshot(database->storage, &database->catalog, scheduler_earliest_time(&path->scheduler));
    pthread_rwlock_unlock(&path->commit_gate);
    if (!has_parts_lock) fair_lock_release(&path->parts_lock);
}
