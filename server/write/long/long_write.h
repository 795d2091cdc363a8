/* The state of one long job, and the steps that its files share. A step that is false has set the error. */
#pragma once

#include <unistd.h>

#include "disk/storage.h"
#include "write/writer.h"

enum { PART_BYTES = 1 << 20, POLL_US = 5000 };

typedef struct long_write {
    write_path *path;
    catalog *catalog;
    storage *storage;
    job *job;
    entry *entry;
    entry *replaced; /* by a rename; it is freed last, since that takes long */
    int64_t time, deadline;
    engine_write write;
    znear_cost cost;
    bool has_parts_lock, is_closer;
    bool lacked_memory; /* in the latest try, and more might help */
    error error;
} long_write;

static inline bool is_late(void *context) {
    return steady_us() > ((const long_write *)context)->deadline;
}

static inline znear_watch deadline_watch(long_write *self) {
    return (znear_watch){is_late, self};
}

static inline bool pause_briefly(long_write *self) {
    usleep(POLL_US);
    return !is_late(self) || FAIL_TIMEOUT(&self->error);
}

static inline bool run_step(long_write *self, write_step *step) {
    znear_status status = write_run(&self->write, self->entry->index, step, self->time, deadline_watch(self));
    self->lacked_memory = status == ZNEAR_ENOMEM;
    return check_status(status, &self->error);
}

/* At most, while a snapshot is open. A delete by region or filter has an unknown number of rows. */
static inline size_t bytes_copied(const long_write *self, size_t rows) {
    size_t whole = self->cost.most_copied;
    return rows < whole / self->cost.row_bytes ? rows * self->cost.row_bytes : whole;
}

/* ---- commit.c ---- */

/* This is the last moment at which the write can be late. The logging goes between these two. */
bool begin_commit(long_write *self);
void end_commit(long_write *self);

/* `before` has the types that the fields had. */
bool log_effects(long_write *self, const znear_config *before);

/* Logs the job's own mutation, for a job that is not a write. */
bool log_definition(long_write *self);

/* ---- room.c ---- */

/* Precedes closing the index. No snapshot starts from then on, until the job ends. */
bool become_closer(long_write *self);

bool await_saved_snapshot(long_write *self);

/* Tells those who have snapshots to let go. The index is closed. */
void begin_evicting(long_write *self);
void end_evicting(long_write *self);

/* Gets back what memory it can. False if that has gained nothing since there was `room_before`. */
bool reclaim_memory(long_write *self, size_t room_before);

/* ---- definition.c ---- */

/* For a job that is not a write. */
bool run_definition(long_write *self);

/* ---- delete.c ---- */

/* For a write that only deletes. */
bool log_then_delete(long_write *self);
