#include "db/writer.h"
#include "disk/storage.h"

static void say_stepped(int64_t step) {
    say_at(LEVEL_WARNING, "the system's clock was set %s by %.1f s, and has stayed there; expiry now follows it",
           step > 0 ? "forward" : "back", (double)llabs(step) / 1000);
}

void follow_system_clock(void) {
    int64_t step = znear_clock_lasting_error();
    if (step == 0) return;
    znear_clock_step(step);
    say_stepped(step);
}

static void log_tick(write_path *path, int64_t time) {
    storage *storage = path->database->storage;
    int64_t earliest = scheduler_earliest_time(&path->scheduler);
    problem ignored;
    if (storage == NULL || log_append_time(&storage->log, SECTION_TICK, earliest, time, &ignored))
        path->tidier.reclaim_until = earliest;
}

/* Until an index is rewound its own time stands still, so no reader sees an expired point return. */
static bool set_clock_back(write_path *path, int64_t step) {
    storage *storage = path->database->storage;
    problem problem;
    znear_clock_step(step);
    int64_t to = wall_ms();
    if (storage != NULL && !log_append_time(&storage->log, SECTION_REWIND, to - step, to, &problem)) {
        znear_clock_step(-step);
        return false;
    }
    path->tidier.reclaim_until = to;
    if (!catalog_rewind(&path->database->catalog, to - step, to, &problem) && storage != NULL)
        log_break(&storage->log, &problem);
    return true;
}

/* Going back needs a moment without writes. If a long one is under way, the scheduler is left pausing. */
static void follow_step(write_path *path, int64_t step) {
    if (step < 0 && !scheduler_pause(&path->scheduler)) return;
    if (step > 0) {
        log_tick(path, wall_ms() + step);
        znear_clock_step(step);
    }
    if (step > 0 || (step < 0 && set_clock_back(path, step))) say_stepped(step);
    scheduler_resume(&path->scheduler);
}

bool keep_time(void *context) {
    write_path *path = context;
    memory_set_priority(MEMORY_VITAL);
    follow_step(path, znear_clock_lasting_error());
    if (catalog_next_expiry(&path->database->catalog) <= wall_ms() + TICK_COVERS_MS) log_tick(path, wall_ms());
    start_snapshot_if_due(path, false);
    return false;
}
