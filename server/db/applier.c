#include "db/applier.h"

#include "disk/storage.h"

static const problem unknown = {CODE(OUTCOME_UNKNOWN), "the server's log has failed; a restart may show this write"};

/* Every other refusal will happen again when the log is replayed. This one must be written down. */
static void void_record(applier *applier, const group *group, uint64_t position, problem *refusal) {
    storage *storage = applier->database->storage;
    problem cause;
    if (storage == NULL || log_append_void(&storage->log, (void_note){group->sequence, position}, group->time, &cause))
        return;
    applier->diverged = true;
    *refusal = unknown;
}

static bool apply_record(catalog *catalog, job *job, const record *record, int64_t time, write_attempt *attempt,
                         problem *refusal) {
    if (record == NULL) return REFUSE_MEMORY(refusal);
    if (job->built != NULL) return catalog_add_polytope(catalog, record->index, &job->built, refusal);
    if (record->type != RECORD_WRITE) return catalog_apply(catalog, record, time, &job->outcome, refusal);
    return catalog_write(catalog, record, time, attempt, &job->outcome, refusal);
}

/* `record` is NULL if there was no memory to decode it. Returns false if the job was put off. */
static bool apply_job(applier *applier, const group *group, job *job, const record *record, uint64_t position) {
    problem refusal;
    write_attempt attempt = {.only_if_short = group->only_short};
    if (applier->diverged) {
        job_refuse(job, &unknown);
    } else if (!apply_record(&applier->database->catalog, job, record, group->time, &attempt, &refusal)) {
        if (refusal.code == CODE(NO_MEMORY)) void_record(applier, group, position, &refusal);
        job_refuse(job, &refusal);
    }
    job->row_problems = attempt.row_problems;
    return !attempt.put_off;
}

job *applier_apply(applier *applier, const group *group) {
    database *database = applier->database;
    uint64_t position = 0;
    for (job *next = group->jobs.first; next != NULL;) {
        job *jobs[CATALOG_LOOKAHEAD];
        record records[CATALOG_LOOKAHEAD];
        size_t count = 0;
        bool decoded = true;
        arena_reset(&applier->arena, SIZE_MAX);
        for (; next != NULL && count < CATALOG_LOOKAHEAD && decoded; next = next->next) {
            if (next->refused) continue;
            jobs[count] = next;
            decoded = record_decode(next->record, next->size, &applier->arena, &records[count++]);
        }
        catalog_prefetch(&database->catalog, records, count - !decoded);
        for (size_t i = 0; i < count; i++)
            if (!apply_job(applier, group, jobs[i], decoded || i + 1 < count ? &records[i] : NULL, position++))
                return jobs[i];
    }
    arena_reset(&applier->arena, SIZE_MAX); /* An idle server should not keep its last large write. */
    if (group->snapshot != 0)
        storage_start_snapshot(database->storage, &database->catalog, group->snapshot, group->time);
    return NULL;
}

void applier_deliver(job_list jobs) {
    for (job *first = jobs.first, *next; first != NULL; first = next) {
        job *last = first;
        while (last->next != NULL && last->next->mailbox == first->mailbox) last = last->next;
        next = last->next;
        first->deliver(first->mailbox, first, last);
    }
}

static void discard_job(void *mailbox, job *first, job *last) {
    (void)mailbox;
    for (job *next; first != NULL; first = next) next = first != last ? first->next : NULL, job_free(first);
}

/* So that a restart need not train again. If this is lost, that is all it costs. */
static void log_training(database *database, size_t position) {
    record record;
    bytes scratch = {0};
    bool is_due = database->storage != NULL && catalog_take_training(&database->catalog, position, &record);
    job *job = is_due ? job_new(&record, &scratch) : NULL;
    bytes_release(&scratch);
    if (job == NULL) return;
    job->deliver = discard_job;
    database_submit(database, (job_list){job, job});
}

bool applier_tidy(applier *applier, int64_t time) {
    enum { STEP_US = 1000, ROUND_US = 200000 };

    catalog *catalog = &applier->database->catalog;
    int64_t start = steady_us();
    if (start < applier->next_round) return false;
    while (applier->tidying < catalog->count) {
        if (!catalog_tidy(catalog, applier->tidying, time)) log_training(applier->database, applier->tidying++);
        if (steady_us() > start + STEP_US) return true;
    }
    applier->tidying = 0;
    applier->next_round = start + ROUND_US;
    return false;
}
