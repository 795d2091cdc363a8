/* The write-ahead log, as it is appended to.
 *
 * A section is synced before the next is written. So a crash can tear only the last one, and damage that has a sound
 * section after it is no tear. After a failed sync nothing is known of the file, and the log takes no more. */
#pragma once

#include <stdatomic.h>

#include "base/fair_lock.h"
#include "disk/format.h"

/* Where recovery found the log to end. */
typedef struct wal_end {
    uint64_t file; /* its sequence; 0 if there is no log yet */
    uint64_t offset;
    uint64_t sequence; /* of the next section */
    uint64_t format;   /* of the file */
} wal_end;

typedef struct wal {
    vfs *vfs;
    _Atomic uint64_t grown; /* bytes appended, for the owner to reset */
    fair_lock lock;         /* guards the members below */
    int file;
    wal_end end;
    uint64_t zeroed; /* the file's size; past the end it holds zeros */
    bool broken;
    error cause; /* why it is broken */
    bytes section;
} wal;

/* Cuts off what lies past `end`, into a file of its own unless it is all zeros, and makes the rest durable. A log of an
 * older format goes on in a new file. Call wal_close() afterwards only on success. */
bool wal_open(wal *wal, vfs *vfs, wal_end end, error *error);

/* Marks a clean stop, after which even the last mutations cannot be mistaken for a tear. Returns whether it could. */
bool wal_close(wal *wal);

/* These append a section and sync, from any thread. On failure the error is OUTCOME_UNKNOWN unless the section is
 * certainly not in the log. */

bool wal_append_effects(wal *wal, const bytes *mutations, int64_t time, error *error);

/* *first starts as 0, and is passed again with each part of the write. */
bool wal_append_part(wal *wal, uint64_t *first, bool is_last, const bytes *part, int64_t time, error *error);

/* A SECTION_TICK or a SECTION_REWIND. */
bool wal_append_time(wal *wal, section_type type, int64_t body, int64_t time, error *error);

/* The log takes no more, because memory no longer has what it says. */
void wal_break(wal *wal, const error *cause);

/* Goes on in a new file, and sets *sequence to its first section's. */
bool wal_rotate(wal *wal, uint64_t *sequence, error *error);
