/* A mutation on its way through the write path, and then its result on the way back. */
#pragma once

#include "write/point_claim.h"

#define REPLACED_MESSAGE "the index that the write is for has been dropped or replaced"

/* Fates beside the engine's. */
enum { ROW_UNAPPLIED = ZNEAR_MISSING + 1, ROW_UNKNOWN };

/* Starts as {0}. */
typedef struct job_list {
    struct job *first, *last;
} job_list;

/* Where one sender's jobs wait. The sender makes it as {0} and keeps it until they are back; the rest is the
 * scheduler's. */
typedef struct job_queue {
    struct job_queue *next;
    job_list jobs;
    bool active;    /* it is in a list, or in a group */
    bool deferring; /* its present group has put off one of its jobs */
    bool advanced;  /* its present group has finished one of its jobs */
} job_queue;

typedef struct job {
    struct job *next;

    /* Set by the sender. `deliver` is called on a thread of the write path, with a run of jobs that have the same one
     * and the same `mailbox`. Those of one queue come in the order they were submitted. It must not submit. */
    job_queue *queue;
    void (*deliver)(void *mailbox, struct job *first, struct job *last);
    void *mailbox, *sender;
    uint64_t request_id;
    uint64_t *request_ids; /* or, if each row is a request of its own, their ids; the job owns them */
    size_t joined;         /* or further requests that a front end has made a part of this one */
    bool gives_ids;        /* those rows have no point ids, and the index gives them some */
    size_t operation;      /* the request's op_case */
    int64_t began;         /* by steady_us() */
    int64_t deadline;      /* the client's own, by steady_us(); 0 for none */
    uint32_t timeout_ms;   /* as the request gave it, for messages */
    int64_t time_limit_us; /* on the work, if there is no deadline; 0 for none */

    bool takes_long, deferred;
    bool searches;            /* it deletes by region or filter, so its size does not tell its time */
    size_t claim;             /* the place of its index among its group's claims */
    size_t growth;            /* in a cluster, an estimate of the memory it adds */
    uint64_t only_for;        /* the entry_identity() of the one index that may take it; 0 for any */
    znear_polytope *built;    /* from a MUTATION_POLYTOPE; the job's until the catalog takes it */
    point_claim *point_claim; /* NULL unless it is a claim; the job owns it */

    bool refused;
    error *error;      /* why; NULL if even that found no memory */
    error *row_errors; /* of separate rows, as in an engine_write */
    znear_outcome outcome;
    size_t rows;
    size_t unapplied_rows, unknown_rows; /* of a refused write that other shards took; the fates say which */

    mutation_type type;
    znear_text index;
    znear_text new_name; /* of a rename; else it is empty */
    size_t size;         /* of the encoded mutation */
    _Alignas(8) uint8_t mutation[];
} job;

/* NULL if memory ran out. */
job *job_new(const mutation *mutation);
void job_free(job *job);

/* An estimate of the memory that a mutation adds. */
size_t job_growth(const mutation *mutation, size_t encoded_size);

void job_refuse(job *job, const error *error);

static inline bool job_is_in_time(const job *job, int64_t now, error *error) {
    return job->deadline == 0 || now <= job->deadline || FAIL_TIMEOUT(error);
}

/* Sends finished jobs back. */
void jobs_deliver(job_list jobs);

static inline void job_list_join(job_list *list, job *first, job *last) {
    if (first == NULL) return;
    *(list->last != NULL ? &list->last->next : &list->first) = first;
    list->last = last;
    last->next = NULL;
}

/* NULL if the list is empty. */
static inline job *job_list_pop(job_list *list) {
    job *first = list->first;
    if (first != NULL && (list->first = first->next) == NULL) list->last = NULL;
    return first;
}

static inline job_list job_list_take(job_list *list) {
    job_list taken = *list;
    *list = (job_list){0};
    return taken;
}
