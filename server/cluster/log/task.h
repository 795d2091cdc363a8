/* Tasks: the entries of a batch of the log, in runs that are applied as one, and which of them must keep their order.
 */
#pragma once

#include <stdatomic.h>

#include "cluster/log/entry.h"

/* A batch that has come through the log. */
typedef struct received_batch {
    size_t holders; /* its tasks, and whoever is making them */
    bytes entries;
    uint32_t format;
    uint64_t position;   /* of its last message */
    int64_t time;        /* the log's, at that message */
    uint64_t own_number; /* 0 if another node sent it */
} received_batch;

/* What a task reads or changes. Two tasks whose scopes do not overlap give the same result in either order. */
typedef struct task_scope {
    uint32_t keys[2]; /* of the names of indexes; 0 for none */
    bool defines;     /* it may raise the catalog's version */
    bool everything;
    bool follows_all; /* it waits for all before it, but none waits for it */
} task_scope;

typedef enum task_state { TASK_ACCEPTED, TASK_UNDECIDED, TASK_REJECTED } task_state;

typedef struct task {
    struct task *next;
    received_batch *batch;
    bytes entries;       /* borrowed from the batch */
    size_t first, count; /* their numbers in it */
    log_entry_head head; /* of the first */
    task_scope scope;
    bool is_outdated; /* it was checked against a catalog that the log has not yet brought to this shard */
    bytes answer;     /* if the gate has given the entry its result, there is nothing to apply */

    /* The rest is the queue's. Times are by steady_us(). */
    _Atomic task_state state; /* a tentative entry, which is a task alone, is undecided until its verdict */
    bool has_proposal;
    error *verdict;    /* of a tentative entry: what this node proposes, and then what the log says. Code 0 accepts */
    uint64_t position; /* of the message from which on it may show */
    int64_t received_at, due_at, started_at, proposed_at;
} task;

/* Takes the entries of a task off `rest`, which is not empty, and sets the task's members that describe them. `answer`
 * must be set already. If arena->failed, the scope may be wrong. */
void task_take(bytes *rest, arena *arena, task *taken);

/* An adoption that follows the version which its sender compared it with concerns just the indexes that differ. */
void task_follow_version(task *task, uint64_t logged_version);

bool scopes_overlap(const task_scope *earlier, const task_scope *later);
