#include "db/database.h"

#include <time.h>

#include "base/machine.h"
#include "db/applier.h"
#include "disk/storage.h"

enum { GROUP_BYTES = 4 << 20, TICK_NS = 250000000 };

typedef struct write_path {
    database *database;
    applier applier;
    pthread_t log_thread, apply_thread;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t submitted, handed, taken, returned;
    job_list inbox;
    bool untidy; /* the applier wants another group soon, even an empty one */
    bool closing;
    bool working;   /* the log thread has a group, or waits to begin one */
    bool lent;      /* another thread is applying its own jobs */
    group handover; /* the one group between the threads */
    bool handing, log_done;
} write_path;

void database_submit(database *database, job_list jobs) {
    write_path *path = database->path;
    if (path == NULL) return database->delegate->submit(database->delegate, jobs);
    pthread_mutex_lock(&path->lock);
    job_list_join(&path->inbox, jobs.first, jobs.last);
    pthread_mutex_unlock(&path->lock);
    pthread_cond_signal(&path->submitted);
}

bool database_is_ready(database *database, problem *problem) {
    if (!database->open) return REFUSE(problem, UNAVAILABLE, "the server is recovering its data");
    return database->delegate == NULL || database->delegate->is_ready(database->delegate, false, problem);
}

size_t database_room(database *database) {
    size_t held = catalog_memory(&database->catalog, (znear_text){0}).total + database->growing;
    return database->max_memory - MIN(held, database->max_memory);
}

/* ---- Applying ---- */

static void finish_group(write_path *path, const group *group) {
    applier_apply(&path->applier, group);
    path->database->growing -= group->growth;
    applier_deliver(group->jobs);
    if (!applier_tidy(&path->applier, group->time)) return;
    pthread_mutex_lock(&path->lock);
    path->untidy = true;
    pthread_mutex_unlock(&path->lock);
    pthread_cond_signal(&path->submitted);
}

static void *run_apply_thread(void *context) {
    write_path *path = context;
    for (;;) {
        pthread_mutex_lock(&path->lock);
        while (!path->handing && !path->log_done) pthread_cond_wait(&path->handed, &path->lock);
        group group = path->handover;
        bool got = path->handing;
        path->handing = false;
        pthread_mutex_unlock(&path->lock);
        if (!got) return NULL;
        pthread_cond_signal(&path->taken);
        finish_group(path, &group);
    }
}

/* `group` is NULL when there will be no more. */
static void hand_over(write_path *path, const group *group) {
    pthread_mutex_lock(&path->lock);
    while (path->handing) pthread_cond_wait(&path->taken, &path->lock);
    if (group != NULL) path->handover = *group;
    *(group != NULL ? &path->handing : &path->log_done) = true;
    pthread_mutex_unlock(&path->lock);
    pthread_cond_signal(&path->handed);
}

/* ---- Logging ---- */

/* Waits for jobs, or a while. Returns false when there will be no more. */
static bool take_jobs(write_path *path, job_list *jobs) {
    pthread_mutex_lock(&path->lock);
    path->working = false;
    if (path->inbox.first == NULL && !path->closing && !path->untidy) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_nsec += TICK_NS;
        until.tv_sec += until.tv_nsec / 1000000000, until.tv_nsec %= 1000000000;
        pthread_cond_clockwait(&path->submitted, &path->lock, CLOCK_MONOTONIC, &until);
    }
    path->untidy = false;
    path->working = true;
    while (path->lent) pthread_cond_wait(&path->returned, &path->lock);
    for (size_t size = 0; size < GROUP_BYTES && path->inbox.first != NULL;) {
        job *next = job_list_pop(&path->inbox);
        job_list_join(jobs, next, next);
        size += next->size;
    }
    bool more = jobs->first != NULL || !path->closing;
    pthread_mutex_unlock(&path->lock);
    return more;
}

/* An estimate is all there is before a write is applied. Room that deletes left in the index counts for it, and the
 * blocks it must copy, since readers have the old ones, count against it. */
bool database_admits(database *database, znear_text index, size_t rows, size_t growth, problem *problem) {
    enum { COPIED_PER_ROW = 4096 };

    memory_use use = catalog_memory(&database->catalog, index);
    size_t needed = database->growing + growth + MIN(use.used, rows * COPIED_PER_ROW);
    return needed <= use.spare || use.total + needed - use.spare <= database->max_memory ||
           REFUSE(problem, NO_MEMORY, "the indexes hold %zu bytes, and this write could pass --max-memory, %zu",
                  use.total, database->max_memory);
}

static bool admit(write_path *path, const job *job, size_t *growth, problem *problem) {
    if (job->deadline != 0 && steady_us() > job->deadline)
        return REFUSE(problem, TIMEOUT, "the request ran out of time");
    if (job->growth != 0 && !database_admits(path->database, job->index, job->rows, *growth + job->growth, problem))
        return false;
    *growth += job->growth;
    return true;
}

static void log_group(write_path *path, group *group) {
    storage *storage = path->database->storage;
    problem problem;
    bool any = false;
    for (job *job = group->jobs.first; job != NULL; job = job->next) {
        if (!job->refused && !admit(path, job, &group->growth, &problem)) job_refuse(job, &problem);
        any |= !job->refused;
    }
    path->database->growing += group->growth;
    group->time = wall_ms();
    if (storage == NULL) return;
    if (any && !log_append_records(&storage->log, group->jobs.first, group->time, &group->sequence, &storage->log_bytes,
                                   &problem))
        for (job *job = group->jobs.first; job != NULL; job = job->next)
            if (!job->refused) job_refuse(job, &problem);
    group->snapshot = storage_plan_snapshot(storage);
}

static void *run_log_thread(void *context) {
    write_path *path = context;
    /* One group's sync overlaps the applying of the last. On one core that only makes more, smaller groups. */
    bool overlaps = path->database->storage != NULL && machine_cores() > 1;
    for (group group = {0}; take_jobs(path, &group.jobs); group = (struct group){0}) {
        log_group(path, &group);
        (overlaps ? hand_over : finish_group)(path, &group);
    }
    hand_over(path, NULL);
    return NULL;
}

/* ---- Applying on the sender's thread ---- */

/* So few that the sender's other work does not wait long. */
static bool are_few_writes(job_list jobs) {
    enum { FEW_ROWS = 2048, ROWS_PER_JOB = 4 };

    size_t rows = 0;
    for (const job *job = jobs.first; job != NULL; job = job->next) {
        if (job->type != RECORD_WRITE) return false;
        rows += job->rows + ROWS_PER_JOB;
    }
    return rows <= FEW_ROWS;
}

static bool borrow_path(write_path *path) {
    pthread_mutex_lock(&path->lock);
    bool idle = !path->working && !path->lent && path->inbox.first == NULL;
    path->lent |= idle;
    pthread_mutex_unlock(&path->lock);
    return idle;
}

static void return_path(write_path *path) {
    pthread_mutex_lock(&path->lock);
    path->lent = false;
    if (path->working) pthread_cond_signal(&path->returned);
    pthread_mutex_unlock(&path->lock);
}

job_list database_try_apply(database *database, job_list *jobs) {
    write_path *path = database->path;
    job_list applied = {0};
    if (database_is_durable(database) || !are_few_writes(*jobs) || !borrow_path(path)) return applied;
    group group = {*jobs, .only_short = true};
    log_group(path, &group);
    const job *put_off = applier_apply(&path->applier, &group);
    database->growing -= group.growth;
    return_path(path);
    while (jobs->first != put_off) {
        job *next = job_list_pop(jobs);
        job_list_join(&applied, next, next);
    }
    return applied;
}

/* ---- Opening and closing ---- */

static bool start_threads(write_path *path, problem *problem) {
    int error = pthread_create(&path->apply_thread, NULL, run_apply_thread, path);
    if (error == 0 && (error = pthread_create(&path->log_thread, NULL, run_log_thread, path)) != 0) {
        hand_over(path, NULL);
        pthread_join(path->apply_thread, NULL);
    }
    return error == 0 || REFUSE(problem, UNAVAILABLE, "cannot start a thread: %s", strerror(error));
}

static void release(database *database) {
    catalog_destroy(&database->catalog);
    free(database->storage);
    free(database->path);
}

bool database_open(database *database, const database_options *options, problem *problem) {
    bool durable = options->folder != NULL;
    database->delegate = NULL, database->max_memory = options->max_memory, database->growing = 0;
    database->storage = durable ? malloc(sizeof(storage)) : NULL;
    database->path = malloc(sizeof(write_path));
    bool good =
        (catalog_init(&database->catalog) && database->path != NULL && durable == (database->storage != NULL)) ||
        REFUSE_MEMORY(problem);
    good = good && (!durable || storage_open(database->storage, options->folder, &database->catalog,
                                             options->snapshot_after, problem));
    if (good) {
        *database->path = (write_path){.database = database,
                                       .applier.database = database,
                                       .lock = PTHREAD_MUTEX_INITIALIZER,
                                       .submitted = PTHREAD_COND_INITIALIZER,
                                       .handed = PTHREAD_COND_INITIALIZER,
                                       .taken = PTHREAD_COND_INITIALIZER,
                                       .returned = PTHREAD_COND_INITIALIZER};
        database->catalog.max_bytes = options->max_memory;
        good = start_threads(database->path, problem);
        if (!good && durable) storage_close(database->storage, &database->catalog);
    }
    if (!good) release(database);
    database->open = good;
    return good;
}

bool database_open_delegated(database *database, delegate *delegate, size_t max_memory, problem *problem) {
    database->storage = NULL, database->path = NULL;
    database->delegate = delegate, database->max_memory = max_memory, database->growing = 0;
    bool made = catalog_init(&database->catalog);
    database->catalog.max_bytes = max_memory;
    if (made) return true;
    delegate->close(delegate);
    return REFUSE_MEMORY(problem);
}

void database_close(database *database) {
    write_path *path = database->path;
    database->open = false;
    if (path == NULL) return database->delegate->close(database->delegate), release(database);
    pthread_mutex_lock(&path->lock);
    path->closing = true;
    pthread_mutex_unlock(&path->lock);
    pthread_cond_signal(&path->submitted);
    pthread_join(path->log_thread, NULL);
    pthread_join(path->apply_thread, NULL);
    for (job *late; (late = job_list_pop(&path->inbox)) != NULL;) job_free(late); /* The applier's own. */
    arena_release(&path->applier.arena);
    if (database->storage != NULL) storage_close(database->storage, &database->catalog);
    release(database);
}
