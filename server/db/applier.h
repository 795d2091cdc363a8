/* The second half of the write path: logged jobs become visible, and go back to their senders. */
#pragma once

#include "db/database.h"

/* Jobs that were logged together. It may have none, and just bring the time. */
typedef struct group {
    job_list jobs;
    int64_t time;
    uint64_t sequence;
    uint64_t snapshot; /* the sequence of one to take once these are applied, or 0 */
    size_t growth;     /* admitted for these */
    bool only_short;   /* a write that would take long is put off */
} group;

typedef struct applier {
    database *database;
    arena arena;
    size_t tidying;     /* the next index to look after */
    int64_t next_round; /* when to start over, by steady_us() */
    bool diverged;      /* the log holds a record that memory does not, so no later one may be applied */
} applier;

/* Returns the first job that it put off, with all those after it, or NULL. */
job *applier_apply(applier *applier, const group *group);

void applier_deliver(job_list jobs);

/* Does a little of the upkeep that was due by the time of the latest group. Returns whether there is more. */
bool applier_tidy(applier *applier, int64_t time);
