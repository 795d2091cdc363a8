/* Stages: what ties staged indexes to their connections.
 *
 * A connection opens its stage with its first staged request, and closes it as it ends. A sweep drops each staged index
 * whose stage is not open. So a client that left, a crash and a lost node are all cleaned up after in one way. */
#pragma once

#include <sys/queue.h>

#include "catalog/catalog.h"
#include "write/job.h"

/* Starts as {0}. */
typedef struct open_stage {
    LIST_ENTRY(open_stage) in_open;
    uint64_t number; /* 0 unless it is open */
} open_stage;

typedef struct stages {
    pthread_mutex_t lock; /* guards the next two */
    LIST_HEAD(, open_stage) open;
    stage_id latest; /* a cluster sets its server and shard before any is opened */
    job_queue queue; /* of the sweep's drops */
    atomic_size_t unfinished_drops;
    _Atomic int64_t retry_at; /* by steady_us() */
} stages;

void stages_init(stages *stages);

/* Opens the stage if need be. */
stage_id stage_open(stages *stages, open_stage *stage);
void stage_close(stages *stages, open_stage *stage);

/* Tells whether the server of a stage that is not this one's has ended. */
typedef struct stage_judge {
    bool (*has_ended)(void *context, stage_id stage); /* NULL if there are no other servers */
    void *context;
} stage_judge;

/* Returns jobs, for the caller to submit, that drop the abandoned staged indexes. They free themselves. There are none
 * while those of the last sweep are under way. */
job_list stages_sweep(stages *stages, catalog *catalog, stage_judge judge);
