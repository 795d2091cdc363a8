/* The write-ahead log, as it is appended to.
 *
 * A section is synced before the next is written. So a crash can tear only the last one, and damage that has a sound
 * section after it is no tear. After a failed sync nothing is known of the file, and the log takes no more. */
#pragma once

#include <stdatomic.h>

#include "base/fair_lock.h"
#include "disk/format.h"

/* Where recovery found the log to end. */
typedef struct log_end {
    uint64_t file; /* its sequence; 0 if there is no log yet */
    uint64_t offset;
    uint64_t sequence; /* of the next section */
    uint64_t format;   /* of the file */
} log_end;

typedef struct write_log {
    folder *folder;
    _Atomic uint64_t grown; /* bytes appended, for the owner to reset */
    fair_lock lock;         /* for the rest */
    int file;
    log_end end;
    uint64_t zeroed; /* the file's size; past the end it holds zeros */
    bool broken;
    problem cause; /* of that */
    bytes section;
} write_log;

/* Cuts off what lies past `end`, into a file of its own unless it is all zeros, and makes the rest durable. A log of an
 * older format goes on in a new file. Call log_close() afterwards only on success. */
bool log_open(write_log *log, folder *folder, log_end end, problem *problem);

/* Marks a clean stop, after which even the last records cannot be mistaken for a tear. Returns whether it could. */
bool log_close(write_log *log);

/* These append a section and sync, from any thread. On failure the problem is OUTCOME_UNKNOWN unless the section is
 * certainly not in the log. */

bool log_append_effects(write_log *log, const bytes *records, int64_t time, problem *problem);

/* *first starts as 0, and is passed again with each part of the write. */
bool log_append_part(write_log *log, uint64_t *first, bool is_last, const bytes *part, int64_t time, problem *problem);

/* A SECTION_TICK or a SECTION_REWIND. */
bool log_append_time(write_log *log, section_type type, int64_t body, int64_t time, problem *problem);

/* The log takes no more, because memory no longer has what it says. */
void log_break(write_log *log, const problem *cause);

/* Goes on in a new file, and sets *sequence to its first section's. */
bool log_rotate(write_log *log, uint64_t *sequence, problem *problem);
