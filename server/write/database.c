#include "write/database.h"

#include "base/machine.h"
#include "base/memory.h"
#include "disk/storage.h"
#include "write/writer.h"

void database_submit(database *database, job_list jobs) {
    if (database->path == NULL)
        database->backend->submit(database->backend, jobs);
    else
        scheduler_submit(&database->path->scheduler, jobs);
}

job_list database_try_apply(database *database, job_list *jobs) {
    return database_is_durable(database) ? (job_list){0} : scheduler_try_here(&database->path->scheduler, jobs);
}

void database_sweep(database *database, stage_judge judge) {
    job_list drops = stages_sweep(&database->stages, &database->catalog, judge);
    if (drops.first != NULL) database_submit(database, drops);
}

bool database_is_ready(database *database, error *error) {
    if (!database->open) return FAIL(error, UNAVAILABLE, "the server is recovering its data");
    return database->backend == NULL || database->backend->is_ready(database->backend, false, error);
}

backend_health database_health(database *database, error *error) {
    if (!database->open || database->backend == NULL) return BACKEND_GOOD;
    return database->backend->check_health(database->backend, error);
}

size_t database_room(database *database) {
    size_t room = catalog_room(&database->catalog), growing = database->growing;
    return room - MIN(growing, room);
}

bool database_admits(database *database, size_t growth, error *error) {
    return growth <= database_room(database) || refuse_growth(&database->catalog, error);
}

/* ---- Opening and closing ---- */

static void run_group(void *path, group *group) {
    if (group->is_long)
        run_long_write(path, group->jobs.first, group->time);
    else
        run_short_group(path, group);
}

static void stop_threads(write_path *path) {
    bool has_started = path->timekeeping.running;
    periodic_stop(&path->timekeeping);
    periodic_stop(&path->tidying);
    scheduler_resume(&path->scheduler);
    if (has_started) database_sweep(path->database, (stage_judge){0});
    scheduler_stop(&path->scheduler);
}

static bool start_threads(database *database, error *error) {
    write_path *path = database->path;
    path->database = database;
    path->commit_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    path->scheduler.run = run_group;
    path->scheduler.context = path;
    path->scheduler.cores = machine_cores();
    path->scheduler.logs = database->storage != NULL;
    path->upkeep = (upkeep){&database->catalog, database->storage, wall_ms()};
    path->tidying = (periodic){upkeep_step, &path->upkeep};
    path->timekeeping = (periodic){keep_time, path};
    if (scheduler_start(&path->scheduler, error) && periodic_start(&path->tidying, error) &&
        periodic_start(&path->timekeeping, error) &&
        watch_ticker_start(&database->watch_ticker, &database->catalog, error))
        return true;
    stop_threads(path);
    return false;
}

static void release(database *database) {
    catalog_destroy(&database->catalog);
    free(database->storage);
    free(database->path);
}

static bool init(database *database, backend *backend, size_t max_memory, int threads) {
    database->storage = NULL;
    database->path = NULL;
    database->backend = backend;
    database->growing = 0;
    database->watch_ticker = (watch_ticker){0};
    stages_init(&database->stages);
    bool made = catalog_init(&database->catalog);
    database->catalog.max_bytes = max_memory;
    database->catalog.threads = threads;
    return made;
}

static bool open_storage(database *database, const database_options *options, error *error) {
    database->storage = malloc(sizeof(storage));
    if (database->storage == NULL) return FAIL_MEMORY(error);
    return storage_open(database->storage, options->vfs, &database->catalog, options->snapshot_after, error);
}

bool database_open(database *database, const database_options *options, error *error) {
    znear_clock_step(znear_clock_error()); /* At a start there is nothing better to go by than the system's clock. */
    bool made = init(database, NULL, options->max_memory, options->threads);
    database->path = calloc(1, sizeof(write_path));
    bool good = ((made && database->path != NULL) || FAIL_MEMORY(error)) &&
                (options->vfs == NULL || open_storage(database, options, error));
    database->catalog.has_readers = true;
    if (good && !start_threads(database, error)) {
        if (database->storage != NULL) storage_close(database->storage, &database->catalog);
        good = false;
    }
    if (!good) release(database);
    database->open = good;
    return good;
}

bool database_open_with_backend(database *database, backend *backend, const limits *limits, error *error) {
    bool made = init(database, backend, limits->memory, limits->threads);
    database->catalog.has_readers = true;
    if ((made || FAIL_MEMORY(error)) && watch_ticker_start(&database->watch_ticker, &database->catalog, error))
        return true;
    backend->close(backend);
    return false;
}

void database_close(database *database) {
    database->open = false;
    watch_ticker_stop(&database->watch_ticker);
    if (database->path == NULL) {
        database->backend->close(database->backend);
    } else {
        stop_threads(database->path);
        if (database->storage != NULL) storage_close(database->storage, &database->catalog);
    }
    release(database);
}
