#include "disk/storage.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/metrics.h"

bool storage_open(storage *storage, folder *folder, catalog *catalog, uint64_t snapshot_after, problem *problem) {
    recovered found;
    if (!recover_folder(folder, catalog, false, &found, problem)) return false;
    *storage = (struct storage){.folder = folder,
                                .snapshot_after = snapshot_after,
                                .log_bytes = found.log_bytes,
                                .snapshot_bytes = found.snapshot_bytes};
    if (!log_open(&storage->log, folder, found.end, problem)) return false;
    snapshot_prune(folder, found.snapshot);
    return true;
}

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
    storage->log_bytes = 0; /* After a failure too, so that attempts are spaced out. */
    storage->saving = log_rotate(&storage->log, &sequence, &problem);
    if (storage->saving) return sequence;
    count_up(&disk_tally.snapshot_failures, 1);
    say_at(LEVEL_ERROR, "no snapshot can be taken: %s", problem.message);
    return 0;
}

uint64_t storage_plan_snapshot(storage *storage) {
    /* Waiting for the log to match the snapshot at most doubles both the bytes written and the bytes to read back. */
    bool due = storage->log_bytes >= MAX(storage->snapshot_after, storage->snapshot_bytes);
    return due && !storage->saving ? begin_snapshot(storage) : 0;
}

void storage_start_snapshot(storage *storage, catalog *catalog, uint64_t sequence, int64_t time) {
    await_snapshot(storage);
    storage->sequence = sequence;
    storage->dump = dump_new(catalog, sequence, time);
    storage->has_thread = pthread_create(&storage->thread, NULL, save_in_background, storage) == 0;
    if (!storage->has_thread) save(storage);
}

void storage_close(storage *storage, catalog *catalog) {
    bool worthwhile = storage->log_bytes > MAX(storage->snapshot_after / 32, storage->snapshot_bytes / 8);
    storage->cancelled = worthwhile;
    await_snapshot(storage);
    storage->cancelled = false;
    if (worthwhile && (storage->sequence = begin_snapshot(storage)) != 0) {
        storage->dump = dump_new(catalog, storage->sequence, wall_ms());
        save(storage);
    }
    log_close(&storage->log);
}

/* The log comes first and starts at 2, so a folder left half made is refused for its gap and not taken as empty. */
static bool seed(folder *target, catalog *catalog, problem *problem) {
    enum { FIRST = 2 };

    static const atomic_bool never;
    write_log log;
    uint64_t size;
    if (!log_open(&log, target, (log_end){.sequence = FIRST}, problem)) return false;
    log_close(&log);
    dump *dump = dump_new(catalog, FIRST, wall_ms());
    bool written = snapshot_write(target, dump, FIRST, &never, &size, problem);
    dump_free(dump);
    if (!written) target->remove(target, file_name_of(FILE_LOG, FIRST, false).text);
    return written;
}

bool storage_restore(folder *target, folder *source, const char *name, problem *problem) {
    catalog catalog;
    bool done = (catalog_init(&catalog) || REFUSE_MEMORY(problem)) && folder_is_unused(target, problem) &&
                recover_backup(source, name, &catalog, problem) && seed(target, &catalog, problem);
    catalog_destroy(&catalog);
    return done;
}

bool storage_repair(folder *target, folder *source, size_t *damages, problem *problem) {
    catalog catalog;
    recovered found = {0};
    bool done = (catalog_init(&catalog) || REFUSE_MEMORY(problem)) && folder_is_unused(target, problem) &&
                recover_folder(source, &catalog, true, &found, problem) &&
                (found.end.file != 0 || found.snapshot != 0 ||
                 REFUSE(problem, NOT_FOUND, "%s holds no znear data", source->path)) &&
                seed(target, &catalog, problem);
    *damages = found.damages;
    catalog_destroy(&catalog);
    return done;
}
