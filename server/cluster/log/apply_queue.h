/* The tasks that a replica has received and not finished, and the threads that apply them.
 *
 * A task is *held* while it is undecided, or overlaps an earlier one that is held. That follows from the log alone, so
 * no replica shows a held task, and readers ignore it. Any other is *due*: some replica may show it, so the readers of
 * its indexes who arrive from then on wait for it. It is applied once the leases allow.
 *
 * Due tasks run one at a time and in order, except that those of other indexes go past one that takes long. An
 * undecided task is prepared beside them, as soon as nothing that it overlaps is before it. */
#pragma once

#include "cluster/log/read_lease.h"
#include "cluster/log/shard_state.h"
#include "cluster/log/task.h"

enum { APPLY_THREADS = 8, READ_BUCKETS = 1024 };

/* These are called with the queue's lock held. */
typedef struct apply_handlers {
    void *context;
    void (*deliver)(void *context, const task *task, bytes results); /* of this node's own entries */
    void (*propose)(void *context, const task *task);                /* asks for task->verdict to be logged */
    void (*halt)(void *context, const error *cause);
} apply_handlers;

typedef struct task_list {
    task *first, *last;
} task_list;

/* Starts as {.shard_state, .leases, .handlers}. */
typedef struct apply_queue {
    shard_state *shard_state;
    lease_table *leases;
    apply_handlers handlers;
    thread threads[APPLY_THREADS];

    /* When the oldest task that readers wait for became due, by steady_us(), or 0 if there is none. */
    _Atomic int64_t due_since[READ_BUCKETS]; /* of the indexes whose keys fall in each bucket */
    _Atomic int64_t everything_due_since;    /* of the tasks that concern every index */
    _Atomic int64_t anything_due_since;
    atomic_size_t undecided_count;
    atomic_size_t generation; /* how often its tasks have been discarded */

    pthread_mutex_t lock; /* guards the members below, and the tasks */
    pthread_cond_t work;  /* one idle thread waits for this, so that the same one does most of the work */
    pthread_cond_t spare; /* and the others for this */
    pthread_cond_t verdicts, progress;

    enum { IDLE_NONE, IDLE_ASLEEP, IDLE_POLLING } first_idle;

    task_list held, due;
    size_t due_bytes, running;
    task_scope tidied; /* no task in it starts; empty unless upkeep is at an index */
    int64_t tidied_since;
    uint64_t latest_position; /* of the tasks that have been due */
    bool serving;             /* until then no one reads, so the leases are not asked */
    atomic_bool stopped;      /* no task starts, and undecided ones are given up */
} apply_queue;

/* Call apply_queue_stop() whatever this returns, once the shard's state is closing. */
bool apply_queue_start(apply_queue *queue, error *error);
void apply_queue_stop(apply_queue *queue);

/* Has it look for work, as the leases may now allow some. */
void apply_queue_wake(void *queue);

/* ---- For the consumer ---- */

/* Takes over the batch's entries. False if the node closed while it waited for memory. */
bool apply_queue_add(apply_queue *queue, received_batch batch, error *error);

/* Waits briefly if too much is due. Returns whether there is room for another batch. */
bool apply_queue_await_room(apply_queue *queue);

/* Returns whether every task is finished by then. */
bool apply_queue_await_empty(apply_queue *queue, int64_t until);

/* Discards all tasks, and keeps readers waiting until apply_queue_resume(). The caller replaces the state meanwhile. */
void apply_queue_discard(apply_queue *queue);
void apply_queue_resume(apply_queue *queue);

/* No unfinished task has an earlier time in the log than the result, which is at most `log_time`. */
int64_t apply_queue_earliest_time(apply_queue *queue, int64_t log_time);

/* As an upkeep_guard. It does not wait for a task that takes long. */
bool apply_queue_begin_upkeep(void *queue, const entry *entry);
void apply_queue_end_upkeep(void *queue);

/* ---- For readers. An empty name stands for all indexes. ---- */

/* Precedes the first read: waits until the tasks that are due are finished, and the leases allow showing them. */
bool apply_queue_begin_serving(apply_queue *queue);

/* No later than the oldest unfinished task of the index became due; INT64_MAX if there is none. It takes no lock. */
int64_t apply_queue_due_since(const apply_queue *queue, znear_text index);

/* Returns whether the tasks of the index that were due at `moment` are finished by `until`. */
bool apply_queue_await(apply_queue *queue, znear_text index, int64_t moment, int64_t until);

/* When the oldest held task of the index was received; 0 if there is none. */
int64_t apply_queue_held_since(apply_queue *queue, znear_text index);
