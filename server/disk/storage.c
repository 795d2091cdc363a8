#include "disk/storage.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/metrics.h"

/* ---- Opening ---- */

static void say_rewound(const char *path, int64_t from, int64_t to) {
    say_at(
        LEVEL_WARNING,
        "%s was last written at a time %.1f s ahead of the system's clock. Expiry now follows the system's clock, and "
        "what had expired stays gone",
        path, (double)(from - to) / 1000);
}

/* SIZE_MAX if they cannot be counted. */
static size_t count_unexpired(znear_index *index, int64_t time) {
    znear_results results = {0};
    znear_status status =
        znear_total(znear_live(index), &(znear_range){.now = time}, ZNEAR_COUNT, (znear_text){0}, &results);
    size_t count = status == ZNEAR_OK ? results.counts[0] : SIZE_MAX;
    znear_results_release(&results);
    return count;
}

static bool any_expires_between(const catalog *catalog, int64_t first, int64_t last) {
    for (size_t i = 0; i < catalog->count; i++) {
        const entry *entry = catalog->entries[i];
        if (entry->next_expiry > last) continue;
        size_t before = count_unexpired(entry->index, first);
        if (before == SIZE_MAX || before != count_unexpired(entry->index, last)) return true;
    }
    return false;
}

/* No point that had expired before the stop may be seen again. After a crash it is not known just when that was. */
static bool catch_up_with_log(storage *storage, catalog *catalog, const recovered *found, problem *problem) {
    int64_t now = wall_ms();
    int64_t stopped_by = found->time + (found->stopped_cleanly ? 0 : TICK_COVERS_MS);
    if (found->time - now <= TICK_COVERS_MS) {
        int64_t until = stopped_by > now && any_expires_between(catalog, now, stopped_by) ? stopped_by : found->time;
        if (until > now) usleep((useconds_t)(until - now) * 1000);
        return true;
    }
    say_rewound(storage->folder->path, found->time, now);
    return log_append_time(&storage->log, SECTION_REWIND, stopped_by, now, problem) &&
           catalog_rewind(catalog, stopped_by, now, problem);
}

bool storage_open(storage *storage, folder *folder, catalog *catalog, uint64_t snapshot_after, problem *problem) {
    recovered found;
    if (!recover_folder(folder, catalog, false, &found, problem)) return false;
    *storage =
        (struct storage){.folder = folder, .snapshot_after = snapshot_after, .snapshot_bytes = found.snapshot_bytes};
    if (!log_open(&storage->log, folder, found.end, problem)) return false;
    storage->log.grown = found.log_bytes;
    if (!catch_up_with_log(storage, catalog, &found, problem)) {
        log_break(&storage->log, problem);
        log_close(&storage->log);
        return false;
    }
    snapshot_prune(folder, found.snapshot);
    return true;
}

/* ---- Snapshots ---- */

static void save(storage *storage) {
    problem problem;
    uint64_t size;
    int64_t start = steady_us();
    if (snapshot_write(storage->folder, storage->dump, storage->sequence, &storage->cancelled, &size, &problem)) {
        snapshot_prune(storage->folder, storage->sequence);
        storage->snapshot_bytes = size;
        histogram_add(&disk_tally.snapshots, steady_us() - start, 1);
        disk_tally.snapshot_bytes = size;
        disk_tally.snapshot_time_ms = (uint64_t)wall_ms();
        say("wrote a snapshot of %" PRIu64 " bytes in %.2f s", size, (double)(steady_us() - start) / 1e6);
    } else if (!storage->cancelled) {
        count_up(&disk_tally.snapshot_failures, 1);
        say_at(LEVEL_ERROR, "a snapshot failed, so the log is kept: %s", problem.message);
    }
    dump_free(storage->dump);
    storage->saving = false;
}

static void *save_in_background(void *storage) {
    setpriority(PRIO_PROCESS, (id_t)gettid(), 10); /* Linux gives each thread its own. */
    memory_set_priority(MEMORY_VITAL);
    save(storage);
    return NULL;
}

static void await_snapshot(storage *storage) {
    if (storage->has_thread) pthread_join(storage->thread, NULL);
    storage->has_thread = false;
}

static uint64_t begin_snapshot(storage *storage) {
    problem problem;
    uint64_t sequence;
    storage->log.grown = 0; /* After a failure too, so that attempts are spaced out. */
    storage->saving = log_rotate(&storage->log, &sequence, &problem);
    if (storage->saving) return sequence;
    count_up(&disk_tally.snapshot_failures, 1);
    say_at(LEVEL_ERROR, "no snapshot can be taken: %s", problem.message);
    return 0;
}

/* Waiting for the log to match the snapshot at most doubles both the bytes written and the bytes to read back. */
bool storage_snapshot_is_due(const storage *storage) {
    return storage->log.grown >= MAX(storage->snapshot_after, storage->snapshot_bytes) && !storage->saving;
}

bool storage_snapshot_is_overdue(const storage *storage) {
    return storage->log.grown / 2 >= MAX(storage->snapshot_after, storage->snapshot_bytes);
}

void storage_start_snapshot(storage *storage, catalog *catalog, int64_t time) {
    await_snapshot(storage);
    storage->sequence = begin_snapshot(storage);
    if (storage->sequence == 0) return;
    memory_priority before = memory_set_priority(MEMORY_VITAL);
    storage->dump = dump_new(catalog, storage->sequence, time, (znear_watch){0});
    memory_set_priority(before);
    storage->has_thread = pthread_create(&storage->thread, NULL, save_in_background, storage) == 0;
    if (!storage->has_thread) save(storage);
}

void storage_close(storage *storage, catalog *catalog) {
    bool worthwhile = storage->log.grown > MAX(storage->snapshot_after / 32, storage->snapshot_bytes / 8);
    storage->cancelled = worthwhile;
    await_snapshot(storage);
    storage->cancelled = false;
    if (worthwhile && (storage->sequence = begin_snapshot(storage)) != 0) {
        storage->dump = dump_new(catalog, storage->sequence, wall_ms(), (znear_watch){0});
        save(storage);
    }
    problem problem;
    if (log_close(&storage->log) && !mark_clean_stop(storage->folder, storage->log.end.sequence, &problem))
        say_at(LEVEL_WARNING, "%s", problem.message);
}

/* ---- Filling an unused folder ---- */

/* The log comes first and starts at 2, so a folder left half made is refused for its gap and not taken as empty. */
static bool seed(folder *target, catalog *catalog, const char *source, int64_t time, problem *problem) {
    enum { FIRST = 2 };

    static const atomic_bool never;
    write_log log;
    uint64_t size;
    int64_t now = wall_ms();
    if (time > now) {
        say_rewound(source, time, now);
        if (!catalog_rewind(catalog, time, now, problem)) return false;
    }
    if (!log_open(&log, target, (log_end){.sequence = FIRST}, problem)) return false;
    log_close(&log);
    dump *dump = dump_new(catalog, FIRST, wall_ms(), (znear_watch){0});
    bool written = snapshot_write(target, dump, FIRST, &never, &size, problem);
    dump_free(dump);
    if (!written) target->remove(target, file_name_of(FILE_LOG, FIRST, false).text);
    return written;
}

static bool open_catalog(catalog *catalog, size_t max_memory, problem *problem) {
    bool made = catalog_init(catalog);
    catalog->max_bytes = max_memory;
    return made || REFUSE_MEMORY(problem);
}

bool storage_restore(folder *target, folder *source, const char *name, size_t max_memory, problem *problem) {
    catalog catalog;
    int64_t time;
    bool done = open_catalog(&catalog, max_memory, problem) && folder_is_unused(target, problem) &&
                recover_backup(source, name, &catalog, &time, problem) && seed(target, &catalog, name, time, problem);
    catalog_destroy(&catalog);
    return done;
}

bool storage_repair(folder *target, folder *source, size_t max_memory, size_t *damages, problem *problem) {
    catalog catalog;
    recovered found = {0};
    bool done = open_catalog(&catalog, max_memory, problem) && folder_is_unused(target, problem) &&
                recover_folder(source, &catalog, true, &found, problem) &&
                (found.end.file != 0 || found.snapshot != 0 ||
                 REFUSE(problem, NOT_FOUND, "%s holds no znear data", source->path)) &&
                seed(target, &catalog, source->path, found.time, problem);
    *damages = found.damages;
    catalog_destroy(&catalog);
    return done;
}
