#include "disk/storage.h"
#include "write/writer.h"

static void warn_of_step(int64_t step) {
    log_at(LEVEL_WARNING, "the system's clock was set %s by %.1f s, and has stayed there; expiry now follows it",
           step > 0 ? "forward" : "back", (double)llabs(step) / 1000);
}

void follow_system_clock(void) {
    int64_t step = znear_clock_lasting_error();
    if (step == 0) return;
    znear_clock_step(step);
    warn_of_step(step);
}

static void log_tick(write_path *path, int64_t time) {
    storage *storage = path->database->storage;
    int64_t earliest = scheduler_earliest_time(&path->scheduler);
    error ignored;
    if (storage == NULL || wal_append_time(&storage->wal, SECTION_TICK, earliest, time, &ignored))
        path->upkeep.reclaim_until = earliest;
}

/* Until an index is rewound its own time stands still, so no reader sees an expired point return. */
static bool set_clock_back(write_path *path, int64_t step) {
    storage *storage = path->database->storage;
    error error;
    znear_clock_step(step);
    int64_t to = wall_ms();
    if (storage != NULL && !wal_append_time(&storage->wal, SECTION_REWIND, to - step, to, &error)) {
        znear_clock_step(-step);
        return false;
    }
    path->upkeep.reclaim_until = to;
    if (!catalog_rewind(&path->database->catalog, to - step, to, &error) && storage != NULL)
        wal_break(&storage->wal, &error);
    return true;
}

/* Going back needs a moment without writes. If a long one is under way, the scheduler is left pausing. */
static void follow_step(write_path *path, int64_t step) {
    if (step < 0 && !scheduler_pause(&path->scheduler)) return;
    if (step > 0) {
        log_tick(path, wall_ms() + step);
        znear_clock_step(step);
    }
    if (step > 0 || (step < 0 && set_clock_back(path, step))) warn_of_step(step);
    scheduler_resume(&path->scheduler);
}

bool keep_time(void *context) {
    write_path *path = context;
    memory_set_priority(MEMORY_VITAL);
    follow_step(path, znear_clock_lasting_error());
    if (catalog_next_expiry(&path->database->catalog) <= wall_ms() + TICK_COVERS_MS) log_tick(path, wall_ms());
    database_sweep(path->database, (stage_judge){0});
    start_snapshot_if_due(path, false);
    return false;
}
