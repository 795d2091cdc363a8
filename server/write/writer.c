#include "write/writer.h"

#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"
#include "disk/storage.h"

/* ---- Admitting ---- */

bool write_open(engine_write *write, job *job, entry *entry, arena *arena, error *error) {
    *write = (engine_write){.arena = arena, .outcome.fates = job->outcome.fates};
    if (entry == NULL) return refuse_unknown_index(job->index, error);
    if (job->only_for != 0 && job->only_for != entry_identity(entry)) return FAIL(error, NOT_FOUND, REPLACED_MESSAGE);
    if (!entry_check_type(entry, ENTRY_INDEX, error)) return false;
    if (!mutation_decode(job->mutation, job->size, arena, &write->mutation)) return FAIL_MEMORY(error);
    return points_suit_index(&entry->info.config, write->mutation.dimension, write->mutation.geo, error);
}

void write_close(engine_write *write, job *job, const error *refusal) {
    job->row_errors = write->row_errors;
    if (refusal != NULL) return job_refuse(job, refusal);
    if (job->point_claim != NULL) return; /* Its answer is in the claim. */
    write_spread_statuses(write, job->rows);
    job->outcome = write->outcome;
}

bool write_only_deletes(const engine_write *write) {
    for (size_t i = 0; i < write->mutation.change_count; i++) {
        const znear_change *change = &write->mutation.changes[i];
        if (!znear_action_deletes(change->action) && change->count > 0) return false;
    }
    return true;
}

znear_cost write_estimate(const engine_write *write, const entry *entry) {
    return znear_estimate(entry->index, &(znear_batch){write->mutation.changes, write->mutation.change_count});
}

/* Memory is taken in chunks, so the write that fills the indexes may take them a little past their limit. */
bool write_stays_within_limit(entry *entry) {
    size_t limit = entry->home->max_bytes, slack = MIN(limit / 16, 4 << 20);
    return entry_count_growth(entry, limit + MIN(slack, SIZE_MAX - limit));
}

bool refuse_growth(const catalog *catalog, error *error) {
    return FAIL(error, NO_MEMORY, "the indexes take %zu bytes, and --max-memory, %zu, has no room for this write",
                (size_t)catalog->needed, catalog->max_bytes);
}

void explain_widening(error *error) {
    if (error->code != CODE(NO_MEMORY)) return;
    size_t used = strlen(error->message);
    snprintf(error->message + used, sizeof error->message - used,
             "; it has coordinates that are not floats, and keeping them would double the index: round them to floats, "
             "or make the index with single precision");
}

/* A larger table of ids adds at least a quarter of its size. Finding that out by trying would take a long time. */
bool write_has_room(const engine_write *write, const entry *entry, znear_cost cost, error *error) {
    bool surely_grows = cost.work > ZNEAR_LONG_WORK && mutation_rows(&write->mutation) <= ZNEAR_LONG_WORK;
    return catalog_room(entry->home) > (surely_grows ? cost.table_bytes / 4 : 0) || write_only_deletes(write) ||
           refuse_growth(entry->home, error);
}

znear_status preview_step(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    bool known;
    znear_status status = znear_preview(index, batch, outcome, &known);
    return status == ZNEAR_OK && !known ? ZNEAR_ESTOPPED : status;
}

/* ---- Creating and dropping ---- */

bool definition_prepare(catalog *catalog, job *job, const entry *existing, entry **made, error *error) {
    *made = NULL;
    if (job->type == MUTATION_DROP) return existing != NULL || refuse_unknown_index(job->index, error);
    arena arena = {.budget = SIZE_MAX};
    mutation mutation;
    bool prepared = mutation_decode(job->mutation, job->size, &arena, &mutation)
                        ? catalog_prepare(catalog, &mutation, &job->built, made, error)
                        : FAIL_MEMORY(error);
    arena_release(&arena);
    if (!prepared || catalog_room(catalog) > 0) return prepared;
    catalog_discard(*made);
    *made = NULL;
    return refuse_growth(catalog, error);
}

/* ---- Applying ---- */

static znear_status replay(entry *entry, const uint8_t *encoded, size_t size, int64_t time, arena *arena) {
    mutation mutation;
    arena_reset(arena, SIZE_MAX);
    if (!mutation_decode(encoded, size, arena, &mutation)) return ZNEAR_ENOMEM;
    return znear_replay(entry->index, &(znear_batch){mutation.changes, mutation.change_count, time}, NULL);
}

bool apply_logged(write_path *path, entry *entry, const uint8_t *mutations, size_t size, int64_t time, error *error) {
    memory_priority before = memory_set_priority(MEMORY_VITAL);
    arena arena = {0};
    znear_status status = ZNEAR_OK;
    for (size_t at = 0, each; at < size && status == ZNEAR_OK; at += each) {
        each = mutation_size(mutations + at, size - at);
        while ((status = replay(entry, mutations + at, each, time, &arena)) == ZNEAR_ENOMEM) usleep(10000);
    }
    arena_release(&arena);
    memory_set_priority(before);
    if (status == ZNEAR_OK) return true;
    set_error(error, CODE(OUTCOME_UNKNOWN), "a logged write could not be applied: %s", znear_error());
    if (path->database->storage != NULL) wal_break(&path->database->storage->wal, error);
    return false;
}

void start_snapshot_if_due(write_path *path, bool has_parts_lock) {
    database *database = path->database;
    if (database->storage == NULL || path->closers > 0 || !storage_snapshot_is_due(database->storage)) return;
    if (!has_parts_lock && !fair_lock_try(&path->parts_lock)) return; /* The lock's holder does this afterwards. */
    pthread_rwlock_wrlock(&path->commit_gate);
    if (path->closers == 0 && storage_snapshot_is_due(database->storage))
        storage_start_snapshot(database->storage, &database->catalog, scheduler_earliest_time(&path->scheduler));
    pthread_rwlock_unlock(&path->commit_gate);
    if (!has_parts_lock) fair_lock_release(&path->parts_lock);
}
