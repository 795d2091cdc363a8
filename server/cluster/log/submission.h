/* A run of entries that a thread of this node waits to see logged and applied. The replica's lock guards all of it. */
#pragma once

#include <sys/queue.h>

#include "cluster/log/admission.h"
#include "cluster/log/task.h"

typedef struct submission {
    TAILQ_ENTRY(submission) in_list;
    admitted admitted;
    uint64_t batch;  /* the number of the batch that has it; 0 while it waits for one */
    size_t first;    /* the number of its first entry in that batch */
    bool is_sending; /* the producer has yet to learn what became of the batch */
    bool failed;     /* and the error says why */
    error *error;

    bytes results;             /* in the order in which they came */
    struct result_span *spans; /* of each entry's */
    size_t results_left;
    pthread_cond_t changed;
} submission;

typedef TAILQ_HEAD(submission_list, submission) submission_list;

/* Hands the results of this node's entries to those who still wait for them. */
void submissions_deliver(submission_list *sent, const task *task, bytes results);

void submission_fail(submission *submission, const error *error);

/* Sets the error for a write that may be in the log. */
void refuse_unconfirmed(size_t shard, error *error);
