#include "disk/storage.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/metrics.h"

/* ---- Opening ---- */

static void warn_of_rewind(const char *path, int64_t from, int64_t to) {
    log_at(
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
static bool catch_up_with_log(storage *storage, catalog *catalog, const recovered *found, error *error) {
    int64_t now = wall_ms();
    int64_t stopped_by = found->time + (found->stopped_cleanly ? 0 : TICK_COVERS_MS);
    if (found->time - now <= TICK_COVERS_MS) {
        int64_t until = stopped_by > now && any_expires_between(catalog, now, stopped_by) ? stopped_by : found->time;
        if (until > now) usleep((useconds_t)(until - now) * 1000);
        return true;
    }
    warn_of_rewind(storage->vfs->path, found->time, now);
    return wal_append_time(&storage->wal, SECTION_REWIND, stopped_by, now, error) &&
           catalog_rewind(catalog, stopped_by, now, error);
}

bool storage_open(storage *storage, vfs *vfs, catalog *catalog, uint64_t snapshot_after, error *error) {
    recovered found;
    if (!recover_folder(vfs, catalog, false, &found, error)) return false;
    *storage = (struct storage){
        .vfs = vfs, .catalog = catalog, .snapshot_after = snapshot_after, .snapshot_bytes = found.snapshot_bytes};
    if (!wal_open(&storage->wal, vfs, found.end, error)) return false;
    storage->wal.grown = found.log_bytes;
    if (!catch_up_with_log(storage, catalog, &found, error)) {
        wal_break(&storage->wal, error);
        wal_close(&storage->wal);
        return false;
    }
    snapshot_prune(vfs, found.snapshot);
    return true;
}

/* ---- Snapshots ---- */

static void save(storage *storage) {
    error error;
    uint64_t size;
    int64_t start = steady_us();
    if (snapshot_write(storage->vfs, storage->dump, storage->sequence, &storage->cancelled, &size, &error)) {
        snapshot_prune(storage->vfs, storage->sequence);
        storage->snapshot_bytes = size;
        histogram_add(&disk_counters.snapshots, steady_us() - start, 1);
        disk_counters.snapshot_bytes = size;
        disk_counters.snapshot_time_ms = (uint64_t)wall_ms();
        log_info("wrote a snapshot of %" PRIu64 " bytes in %.2f s", size, (double)(steady_us() - start) / 1e6);
    } else if (!storage->cancelled) {
        count_up(&disk_counters.snapshot_failures, 1);
        log_at(LEVEL_ERROR, "a snapshot failed, so the log is kept: %s", error.message);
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
    error error;
    uint64_t sequence;
    storage->wal.grown = 0; /* After a failure too, so that attempts are spaced out. */
    storage->catalog->abandoned_bytes = 0;
    storage->saving = wal_rotate(&storage->wal, &sequence, &error);
    if (storage->saving) return sequence;
    count_up(&disk_counters.snapshot_failures, 1);
    log_at(LEVEL_ERROR, "no snapshot can be taken: %s", error.message);
    return 0;
}

/* Only a snapshot takes an interrupted load off the disk. A small one waits for the next, so that the work of snapshots
 * stays in proportion to what was written. */
static bool holds_abandoned_load(const storage *storage) {
    enum { LITTLE = 256 << 10 };

    return storage->catalog->abandoned_bytes > MAX(LITTLE, storage->catalog->needed / 16);
}

/* Waiting for the log to match the snapshot at most doubles both the bytes written and the bytes to read back. */
bool storage_snapshot_is_due(const storage *storage) {
    bool has_grown = storage->wal.grown >= MAX(storage->snapshot_after, storage->snapshot_bytes);
    return (has_grown || holds_abandoned_load(storage)) && !storage->saving;
}

bool storage_snapshot_is_overdue(const storage *storage) {
    return storage->wal.grown / 2 >= MAX(storage->snapshot_after, storage->snapshot_bytes);
}

void storage_start_snapshot(storage *storage, catalog *catalog, int64_t time) {
    await_snapshot(storage);
    storage->sequence = begin_snapshot(storage);
    if (storage->sequence == 0) return;
    memory_priority before = memory_set_priority(MEMORY_VITAL);
    storage->dump = dump_new_with_staged(catalog, storage->sequence, time);
    memory_set_priority(before);
    storage->has_thread = pthread_create(&storage->thread, NULL, save_in_background, storage) == 0;
    if (!storage->has_thread) save(storage);
}

void storage_close(storage *storage, catalog *catalog) {
    bool worthwhile = storage->wal.grown > MAX(storage->snapshot_after / 32, storage->snapshot_bytes / 8) ||
                      holds_abandoned_load(storage);
    storage->cancelled = worthwhile;
    await_snapshot(storage);
    storage->cancelled = false;
    if (worthwhile && (storage->sequence = begin_snapshot(storage)) != 0) {
        storage->dump = dump_new_with_staged(catalog, storage->sequence, wall_ms());
        save(storage);
    }
    error error;
    if (wal_close(&storage->wal) && !mark_clean_stop(storage->vfs, storage->wal.end.sequence, &error))
        log_at(LEVEL_WARNING, "%s", error.message);
}

/* ---- Filling an unused folder ---- */

/* The log comes first and starts at 2, so a folder left half made is refused for its gap and not taken as empty. */
static bool seed(vfs *target, catalog *catalog, const char *source, int64_t time, error *error) {
    enum { FIRST = 2 };

    static const atomic_bool never;
    wal wal;
    uint64_t size;
    int64_t now = wall_ms();
    if (time > now) {
        warn_of_rewind(source, time, now);
        if (!catalog_rewind(catalog, time, now, error)) return false;
    }
    if (!wal_open(&wal, target, (wal_end){.sequence = FIRST}, error)) return false;
    wal_close(&wal);
    dump *dump = dump_new(catalog, EVERY_NAME, FIRST, wall_ms(), (znear_watch){0});
    bool written = snapshot_write(target, dump, FIRST, &never, &size, error);
    dump_free(dump);
    if (!written) target->remove(target, file_name_of(FILE_LOG, FIRST, false).text);
    return written;
}

static bool open_catalog(catalog *catalog, size_t max_memory, error *error) {
    bool made = catalog_init(catalog);
    catalog->max_bytes = max_memory;
    return made || FAIL_MEMORY(error);
}

bool storage_restore(vfs *target, vfs *source, const char *name, size_t max_memory, error *error) {
    catalog catalog;
    int64_t time;
    bool done = open_catalog(&catalog, max_memory, error) && folder_is_unused(target, error) &&
                recover_backup(source, name, &catalog, &time, error) && seed(target, &catalog, name, time, error);
    catalog_destroy(&catalog);
    return done;
}

bool storage_repair(vfs *target, vfs *source, size_t max_memory, size_t *damages, error *error) {
    catalog catalog;
    recovered found = {0};
    bool done = open_catalog(&catalog, max_memory, error) && folder_is_unused(target, error) &&
                recover_folder(source, &catalog, true, &found, error) &&
                (found.end.file != 0 || found.snapshot != 0 ||
                 FAIL(error, NOT_FOUND, "%s holds no znear data", source->path)) &&
                seed(target, &catalog, source->path, found.time, error);
    *damages = found.damages;
    catalog_destroy(&catalog);
    return done;
}
