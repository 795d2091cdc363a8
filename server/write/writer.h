/* What short groups, long writes and upkeep share: admitting a write, logging it, and making it visible. */
#pragma once

#include "base/memory.h"
#include "base/periodic.h"
#include "catalog/lease.h"
#include "write/clock_sync.h"
#include "write/database.h"
#include "write/effects.h"
#include "write/scheduler.h"
#include "write/upkeep.h"

typedef struct write_path {
    database *database;
    scheduler scheduler;
    upkeep upkeep;
    periodic tidying, timekeeping;

    /* A snapshot must have just what the log has, and every index open. It starts with both locks, and no closer. */
    pthread_rwlock_t commit_gate; /* shared from the logging of a write until readers see it */
    fair_lock parts_lock;         /* held in place of commit_gate by a write that is logged in parts */
    atomic_size_t closers;        /* writes that may close their index; it rises only under the gate */
} write_path;

void run_short_group(write_path *path, group *group);
void run_long_write(write_path *path, job *job, int64_t time);

/* ---- Admitting ---- */

/* Decodes a write for an index, which is NULL if it does not exist. */
bool write_open(engine_write *write, job *job, entry *entry, arena *arena, error *error);

/* Hands the outcome to the job, or `refusal` unless that is NULL. */
void write_close(engine_write *write, job *job, const error *refusal);

bool write_only_deletes(const engine_write *write);
znear_cost write_estimate(const engine_write *write, const entry *entry);

/* Refuses a write that could add to the indexes, if they are full. */
bool write_has_room(const engine_write *write, const entry *entry, znear_cost cost, error *error);

enum { SMALL_INDEX_BYTES = 4 << 20 };

/* A small index may use the requests' share too, since writes to a large one can fill the other. */
static inline memory_priority write_priority(const entry *entry) {
    return entry->needed <= SMALL_INDEX_BYTES ? MEMORY_REQUEST : MEMORY_BULK;
}

/* Of memory, for so many rows of a mutation that is encoded in `size` bytes. */
static inline size_t write_bytes_at_most(size_t size, znear_cost cost, size_t rows) {
    return 2 * size + rows * cost.row_bytes + cost.table_bytes;
}

/* Counts what a prepared write has added to the entry, unless that is too much. */
bool write_stays_within_limit(entry *entry);

#define NO_ROOM_FOR_WRITE "there is no room within --max-memory to apply this write in one piece"

bool refuse_growth(const catalog *catalog, error *error);

/* Adds to a lack of memory that the write would have widened an index's vectors. */
void explain_widening(error *error);

/* As a write_step. It is ZNEAR_ESTOPPED if only applying the batch can tell its outcome. */
write_step preview_step;

/* ---- Creating and dropping ---- */

/* Checks a job that is not a write, on its entry, which may be NULL. Sets *made to the entry that it creates, or NULL.
 */
bool definition_prepare(catalog *catalog, job *job, const entry *existing, entry **made, error *error);

/* ---- Applying ---- */

/* Replays logged mutations on their index, between write_begin() and write_end(). It waits out a lack of memory. If it
 * fails even so, the log takes no more. */
bool apply_logged(write_path *path, entry *entry, const uint8_t *mutations, size_t size, int64_t time, error *error);

/* Starts a snapshot if one is due. The caller has no share of the gate, and says whether it has `parts_lock`. */
void start_snapshot_if_due(write_path *path, bool has_parts_lock);
