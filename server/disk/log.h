/* The write-ahead log, as it is appended to.
 *
 * A section is synced before the next is written. So a crash can tear only the last one, and damage that has a sound
 * section after it is no tear. After a failed sync nothing is known of the file, and the log takes no more. */
#pragma once

#include <pthread.h>

#include "catalog/job.h"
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
    pthread_mutex_t lock;
    int file;
    log_end end;
    uint64_t zeroed; /* the file's size; past the end it holds zeros */
    bool broken;
    problem cause; /* of that */
    bytes section;
} write_log;

/* Cuts off what lies past `end`, and makes the rest durable. A log of an older format goes on in a new file.
 * Call log_close() afterwards only on success. */
bool log_open(write_log *log, folder *folder, log_end end, problem *problem);

/* Marks a clean stop, after which even the last records cannot be mistaken for a tear. */
void log_close(write_log *log);

/* Appends the records of the jobs that are not refused, and syncs. On failure the problem is UNAVAILABLE if they are
 * certainly not in the log, and otherwise OUTCOME_UNKNOWN. Adds the bytes written to *size. */
bool log_append_records(write_log *log, const job *jobs, int64_t time, uint64_t *sequence, uint64_t *size,
                        problem *problem);

/* If this fails, the log takes no more. */
bool log_append_void(write_log *log, void_note note, int64_t time, problem *problem);

/* Goes on in a new file, and sets *sequence to its first section's. */
bool log_rotate(write_log *log, uint64_t *sequence, problem *problem);
