#include "db/database.h"

#include "base/machine.h"
#include "base/memory.h"
#include "db/writer.h"
#include "disk/storage.h"

void database_submit(database *database, job_list jobs) {
    if (database->path == NULL)
        database->delegate->submit(database->delegate, jobs);
    else
        scheduler_submit(&database->path->scheduler, jobs);
}

job_list database_try_apply(database *database, job_list *jobs) {
    return database_is_durable(database) ? (job_list){0} : scheduler_try_here(&database->path->scheduler, jobs);
}

bool database_is_ready(database *database, problem *problem) {
    if (!database->open) return REFUSE(problem, UNAVAILABLE, "the server is recovering its data");
    return database->delegate == NULL || database->delegate->is_ready(database->delegate, false, problem);
}

size_t database_room(database *database) {
    size_t room = catalog_room(&database->catalog), growing = database->growing;
    return room - MIN(growing, room);
}

bool database_admits(database *database, size_t growth, problem *problem) {
    return growth <= database_room(database) || refuse_growth(&database->catalog, problem);
}

/* ---- Opening and closing ---- */

static void run_group(void *path, group *group) {
    if (group->is_long)
        run_long_write(path, group->jobs.first, group->time);
    else
        run_short_group(path, group);
}

static void stop_threads(write_path *path) {
    periodic_stop(&path->timekeeping);
    periodic_stop(&path->tidying);
    scheduler_resume(&path->scheduler);
    scheduler_stop(&path->scheduler);
}

static bool start_threads(database *database, problem *problem) {
    write_path *path = database->path;
    path->database = database;
    path->commit_gate = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
    path->scheduler.run = run_group;
    path->scheduler.context = path;
    path->scheduler.cores = machine_cores();
    path->scheduler.logs = database->storage != NULL;
    path->tidier = (tidier){&database->catalog, database->storage, wall_ms()};
    path->tidying = (periodic){tidier_step, &path->tidier};
    path->timekeeping = (periodic){keep_time, path};
    if (scheduler_start(&path->scheduler, problem) && periodic_start(&path->tidying, problem) &&
        periodic_start(&path->timekeeping, problem))
        return true;
    stop_threads(path);
    return false;
}

static void release(database *database) {
    catalog_destroy(&database->catalog);
    free(database->storage);
    free(database->path);
}

static bool init(database *database, delegate *delegate, size_t max_memory) {
    database->storage = NULL;
    database->path = NULL;
    database->delegate = delegate;
    database->growing = 0;
    bool made = catalog_init(&database->catalog);
    database->catalog.max_bytes = max_memory;
    return made;
}

static bool open_storage(database *database, const database_options *options, problem *problem) {
    database->storage = malloc(sizeof(storage));
    if (database->storage == NULL) return REFUSE_MEMORY(problem);
    return storage_open(database->storage, options->folder, &database->catalog, options->snapshot_after, problem);
}

bool database_open(database *database, const database_options *options, problem *problem) {
    znear_clock_step(znear_clock_error()); /* At a start there is nothing better to go by than the system's clock. */
    bool made = init(database, NULL, options->max_memory);
    database->path = calloc(1, sizeof(write_path));
    bool good = ((made && database->path != NULL) || REFUSE_MEMORY(problem)) &&
                (options->folder == NULL || open_storage(database, options, problem));
    database->catalog.has_readers = true;
    if (good && !start_threads(database, problem)) {
        if (database->storage != NULL) storage_close(database->storage, &database->catalog);
        good = false;
    }
    if (!good) release(database);
    database->open = good;
    return good;
}

bool database_open_delegated(database *database, delegate *delegate, size_t max_memory, problem *problem) {
    bool made = init(database, delegate, max_memory);
    database->catalog.has_readers = true;
    if (made) return true;
    delegate->close(delegate);
    return REFUSE_MEMORY(problem);
}

void database_close(database *database) {
    database->open = false;
    if (database->path == NULL) {
        database->delegate->close(database->delegate);
    } else {
        stop_threads(database->path);
        if (database->storage != NULL) storage_close(database->storage, &database->catalog);
    }
    release(database);
}
