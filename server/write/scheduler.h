/* Which thread applies which jobs, and when.
 *
 * Each sender's jobs wait in a queue of its own, and take effect in that order. A thread takes a group: short jobs from
 * many queues, or one long job. The group claims the indexes that they name, and a queue whose next job names a claimed
 * one is set aside until the claim ends. So a job waits only for its sender's earlier ones and for its own index. */
#pragma once

#include <pthread.h>
#include <sys/queue.h>

#include "write/job.h"

enum { GROUP_INDEXES = 256, CLAIM_BUCKETS = 1024, MOST_LONG_WRITES = 64, MOST_SHORT_GROUPS = 64 };

typedef struct queue_list {
    job_queue *first, *last;
} queue_list;

typedef struct claim {
    struct claim *next; /* in its bucket */
    znear_text name;
    struct group *group;
    queue_list waiting;
} claim;

typedef struct group {
    job_list jobs; /* each queue's lie together. Each job's `claim` is its place in `claims` */
    int64_t time;  /* of its writes */
    bool is_long;
    bool on_loop; /* it runs on its sender's thread, and may wait for nothing */

    size_t claim_count;
    claim claims[GROUP_INDEXES];
    queue_list queues;
    bool has_log_turn;
    TAILQ_ENTRY(group) in_running;
} group;

typedef struct scheduler {
    /* Refuses, applies or defers each job. */
    void (*run)(void *context, group *group);
    void *context;
    size_t cores;
    bool logs; /* short groups take turns until they are logged, so that those who wait share one sync */

    pthread_mutex_t lock; /* guards the members below */
    pthread_cond_t work, idle;
    queue_list ready;
    queue_list awaiting_thread; /* of long jobs */
    claim *buckets[CLAIM_BUCKETS];
    TAILQ_HEAD(, group) running; /* oldest first */
    size_t short_groups, long_groups;
    bool log_turn_taken, pausing, paused, closing;
    int64_t next_expiry_check;
    size_t thread_count, idle_threads;
    pthread_t threads[MOST_SHORT_GROUPS + MOST_LONG_WRITES];
} scheduler;

/* The first four members are set, and the rest are zero. */
bool scheduler_start(scheduler *self, error *error);

/* Finishes the jobs submitted. */
void scheduler_stop(scheduler *self);

void scheduler_submit(scheduler *self, job_list jobs);

/* As database_try_apply(). */
job_list scheduler_try_here(scheduler *self, job_list *jobs);

/* For run(): leaves a job, and all after it in its queue, for a later group. */
static inline void job_defer(job *job) {
    job->deferred = true;
    job->queue->deferring = true;
}

/* For run(): the group needs the log no more. */
void scheduler_pass_log_turn(scheduler *self, group *group);

/* No write that is under way or still to come has an earlier time. */
int64_t scheduler_earliest_time(scheduler *self);

/* Waits until no group runs, and starts none until it is resumed. False, at once, if a long one runs; then
 * no other long one starts until it is resumed, so that a later try succeeds. */
bool scheduler_pause(scheduler *self);
void scheduler_resume(scheduler *self);
