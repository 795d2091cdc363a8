/* The jobs that wait for a node's write router, and which of them its threads take next.
 *
 * As a rule one thread works at a time, and takes all that waits, so that it is logged together. Another starts only
 * beside work that is slow. A job that is expected to be slow goes apart from the others. A connection's jobs are with
 * one thread at a time, and so keep their order. */
#pragma once

#include "cluster/log/apply_queue.h"
#include "write/job.h"

enum { ROUTER_THREADS = 8, GROUP_JOBS = 4096 };

/* What one thread has taken. Starts as {0}. */
typedef struct intake_turn {
    job_list jobs;
    int64_t started_at; /* by steady_us(); 0 between turns */
    uint32_t slow_key;  /* of the index whose slow job it has, or 0 */
} intake_turn;

/* Starts as {.queue}. */
typedef struct intake {
    apply_queue *queue;
    pthread_mutex_t lock; /* guards the members below, and the flags of the jobs' queues */
    pthread_cond_t changed;
    job_list inbox;
    intake_turn turns[ROUTER_THREADS];
    bool is_watched; /* an idle thread looks at the inbox now and then */
    bool closing;
} intake;

void intake_submit(intake *intake, job_list jobs);

/* Delivers the jobs of the last turn, and waits for those of the next. False once it is closed and empty. */
bool intake_next(intake *intake, intake_turn *turn);

void intake_close(intake *intake);
