#include "base/memory.h"
#include "db/writer.h"
#include "disk/storage.h"

enum { STEP_US = 1000, ROUND_US = 200000, STEP_POINTS = 1024 };

/* ---- Tidying ---- */

/* So that a restart need not train again. If this is lost, that is all it costs. */
static void log_training(storage *storage, entry *entry) {
    if (storage == NULL || entry->info.trainings <= entry->trainings_logged) return;
    bytes encoded = {0};
    problem ignored;
    record_encode(&(record){RECORD_TRAINING, entry->name, .training = entry->info.training}, &encoded);
    if (!encoded.failed) log_append_effects(&storage->log, &encoded, wall_ms(), &ignored);
    bytes_release(&encoded);
    entry->trainings_logged = entry->info.trainings;
}

/* With no snapshot open, a short step takes little memory and gives more back. */
static bool tidy_once(entry *entry, bool is_long, int64_t time) {
    size_t done;
    memory_priority before = memory_set_priority(is_long || entry_measure(entry) ? MEMORY_BULK : MEMORY_VITAL);
    write_begin(entry, is_long ? READERS_USE_STAND_IN : READERS_BLOCK);
    znear_status status = znear_tidy(entry->index, time, STEP_POINTS, &done);
    write_end(entry);
    memory_set_priority(before);
    return status == ZNEAR_OK && done > 0;
}

/* It reclaims no expired points, since the log may not say yet that their time has come. */
void give_back_holes(entry *entry, size_t tolerated) {
    enum { FEW_HOLES = 4 << 20 };

    const catalog *catalog = entry->home;
    for (int rests = 0; rests < 2 && catalog->needed + catalog->loose > tolerated && entry->loose > FEW_HOLES;) {
        if (entry_measure(entry) || znear_takes_long(entry->index, NULL)) return;
        rests += !tidy_once(entry, false, 1); /* It rests at the end of a round, wherever that began. */
    }
}

/* Writers wait behind a short hold and make way for a long one, so the lock is taken again as that. */
static bool tidy_for_long(entry *entry, int64_t time, int64_t until) {
    fair_lock_release(&entry->write_lock);
    fair_lock_take(&entry->write_lock, HOLD_LONG);
    bool more = !entry->dropped && tidy_once(entry, true, time);
    while (more && steady_us() < until && znear_takes_long(entry->index, NULL)) more = tidy_once(entry, true, time);
    return more;
}

/* Returns whether the index has more to do at once. One that a long write holds is left for the next round. */
static bool tidy_index(tidier *self, entry *entry, int64_t time, int64_t until) {
    if (entry->index == NULL || !fair_lock_take_soon(&entry->write_lock)) return false;
    bool more = !entry->dropped;
    for (bool is_first = true; more && (is_first || steady_us() < until); is_first = false)
        more = znear_takes_long(entry->index, NULL) ? tidy_for_long(entry, time, until) : tidy_once(entry, false, time);
    if (!entry->dropped) log_training(self->storage, entry);
    fair_lock_release(&entry->write_lock);
    return more;
}

bool tidier_step(tidier *self, int64_t time) {
    int64_t start = steady_us();
    if (start < self->next_round) return false;
    for (entry *entry; (entry = catalog_hold_at(self->catalog, self->position)) != NULL;) {
        self->busy |= tidy_index(self, entry, time, start + STEP_US);
        self->position++;
        entry_release(entry);
        if (steady_us() > start + STEP_US) return true;
    }
    bool more = self->busy;
    self->busy = false;
    self->position = 0;
    self->next_round = more ? 0 : start + ROUND_US;
    return more;
}

/* ---- Time ---- */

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

typedef struct timekeeper {
    write_path *path;
    storage *storage;
    int64_t reclaim_until; /* no write to come is earlier, and the log says so */
    int64_t next_look;     /* by steady_us() */
} timekeeper;

static void log_tick(timekeeper *self, int64_t time) {
    int64_t earliest = scheduler_earliest_time(&self->path->scheduler);
    problem ignored;
    if (self->storage == NULL || log_append_time(&self->storage->log, SECTION_TICK, earliest, time, &ignored))
        self->reclaim_until = earliest;
}

/* Until an index is rewound its own time stands still, so no reader sees an expired point return. */
static bool set_clock_back(timekeeper *self, int64_t step) {
    catalog *catalog = &self->path->database->catalog;
    problem problem;
    znear_clock_step(step);
    int64_t to = wall_ms();
    if (self->storage != NULL && !log_append_time(&self->storage->log, SECTION_REWIND, to - step, to, &problem)) {
        znear_clock_step(-step);
        return false;
    }
    if (!catalog_rewind(catalog, to - step, to, &problem) && self->storage != NULL)
        log_break(&self->storage->log, &problem);
    self->reclaim_until = to;
    return true;
}

/* Going back needs a moment without writes. If a long one is under way, that is tried again at the next look. */
static bool step_clock(timekeeper *self, int64_t step) {
    write_path *path = self->path;
    if (step > 0) {
        log_tick(self, wall_ms() + step);
        znear_clock_step(step);
        return true;
    }
    if (!scheduler_pause(&path->scheduler)) return false;
    bool stepped = set_clock_back(self, step);
    scheduler_resume(&path->scheduler);
    return stepped;
}

static void keep_time(timekeeper *self) {
    if (steady_us() < self->next_look) return;
    self->next_look = steady_us() + ROUND_US;
    memory_priority before = memory_set_priority(MEMORY_VITAL);
    int64_t step = znear_clock_lasting_error();
    if (step != 0 && step_clock(self, step)) say_stepped(step);
    if (catalog_next_expiry(&self->path->database->catalog) <= wall_ms() + TICK_COVERS_MS) log_tick(self, wall_ms());
    start_snapshot_if_due(self->path, false);
    memory_set_priority(before);
}

/* ---- The thread ---- */

static void *run(void *context) {
    write_path *path = context;
    upkeep *self = &path->upkeep;
    database *database = path->database;
    tidier tidier = {&database->catalog, database->storage};
    timekeeper keeper = {path, database->storage, scheduler_earliest_time(&path->scheduler)};
    pthread_mutex_lock(&self->lock);
    for (bool more = false; !self->stopping;) {
        if (!more) cond_wait_until(&self->told, &self->lock, steady_us() + ROUND_US);
        if (self->stopping) break;
        pthread_mutex_unlock(&self->lock);
        keep_time(&keeper);
        more = tidier_step(&tidier, keeper.reclaim_until);
        pthread_mutex_lock(&self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

bool upkeep_start(write_path *path, problem *problem) {
    int error = pthread_create(&path->upkeep.thread, NULL, run, path);
    return error == 0 || REFUSE(problem, UNAVAILABLE, "cannot start a thread: %s", strerror(error));
}

void upkeep_stop(write_path *path) {
    upkeep *self = &path->upkeep;
    pthread_mutex_lock(&self->lock);
    self->stopping = true;
    pthread_cond_signal(&self->told);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
}
