/* The indexes, and the one path that every write takes:
 *
 *     find out what it does -> log that -> sync -> let readers see it -> deliver
 *
 * So the log has no write that failed, replay judges nothing anew, and no reader sees what a crash could undo.
 * scheduler.h hands the jobs to threads, which take them as a group of short ones or as one long write. Without a
 * folder there is no log, and a short write may also be applied by the thread that brings it. */
#pragma once

#include "catalog/catalog.h"
#include "write/stages.h"
#include "write/watch_ticker.h"

typedef struct database_options {
    struct vfs *vfs; /* borrowed; NULL keeps nothing on disk */
    size_t max_memory;
    uint64_t snapshot_after;
    int threads; /* that building an index may use */
} database_options;

struct call;

typedef enum backend_health {
    BACKEND_GOOD,
    BACKEND_FAILING, /* it will have to stop, unless something changes */
    BACKEND_FAILED,  /* it has told the process to stop */
} backend_health;

/* What a cluster puts in place of the write path, and in front of the handlers of reads. */
typedef struct backend {
    void (*submit)(struct backend *backend, job_list jobs);
    bool (*is_ready)(struct backend *backend, bool stale, error *error);
    bool (*read)(struct backend *backend, struct call *call);
    void (*close)(struct backend *backend);
    size_t shards; /* A write is atomic within each. */
    backend_health (*check_health)(struct backend *backend, error *error);
} backend;

typedef struct database {
    catalog catalog;
    struct storage *storage;
    struct write_path *path; /* NULL if there is a backend */
    backend *backend;
    watch_ticker watch_ticker;
    stages stages;
    atomic_size_t growing; /* admitted by a cluster, and not yet counted by the catalog */
    atomic_bool open;      /* from the end of recovery; until then other threads may look at nothing else */
} database;

/* Recovers what the folder holds. */
bool database_open(database *database, const database_options *options, error *error);

/* With an empty catalog, whose writer is the backend's. That sets `open`, and is closed with the database, also if
 * this fails. */
bool database_open_with_backend(database *database, backend *backend, const limits *limits, error *error);

/* Finishes the jobs submitted, and waits until they are delivered. */
void database_close(database *database);

/* From any thread. The jobs of one queue are applied in the order submitted. */
void database_submit(database *database, job_list jobs);

/* If there is no log, applies on this thread some short jobs that need not wait. Takes those out of the list and
 * returns them, undelivered. No earlier job of their queues may be on its way. */
job_list database_try_apply(database *database, job_list *jobs);

/* Submits drops for the staged indexes that are abandoned. One thread calls it, now and then. */
void database_sweep(database *database, stage_judge judge);

/* Whether clients should be sent here; if not, the error says why. From any thread, also before database_open(). */
bool database_is_ready(database *database, error *error);

/* Unless it is good, the error says why. From any thread, also before database_open(). */
backend_health database_health(database *database, error *error);

/* What --max-memory leaves, as of now. */
size_t database_room(database *database);

/* For a cluster, whose log comes first: whether --max-memory has room for an estimated growth. */
bool database_admits(database *database, size_t growth, error *error);

static inline bool database_is_durable(const database *database) {
    return database->storage != NULL || database->backend != NULL;
}
