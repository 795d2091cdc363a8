/* A record on its way through the write path, and then its result on the way back. */
#pragma once

#include "catalog/record.h"

/* Fates beside the engine's. */
enum { ROW_UNAPPLIED = ZNEAR_MISSING + 1, ROW_UNKNOWN };

typedef struct job {
    struct job *next;

    /* The sender's. `deliver` is called on a thread of the write path, with a run of jobs that have the same one and
     * the same `mailbox`, in the order they were submitted. */
    void (*deliver)(void *mailbox, struct job *first, struct job *last);
    void *mailbox, *sender;
    uint64_t request_id;
    uint64_t *request_ids; /* or, if each row is a request of its own, their ids; the job owns them */
    bool gives_ids;        /* those rows have none of their own */
    size_t operation;      /* of the request */
    int64_t began;         /* by steady_us() */
    int64_t deadline;      /* by steady_us(); 0 for none */

    size_t growth;         /* an estimate of the memory it adds */
    znear_polytope *built; /* from a RECORD_POLYTOPE; the job's until the catalog takes it */

    bool refused;
    problem *problem;      /* why; NULL if even that found no memory */
    problem *row_problems; /* of separate rows, as write_apply() sets it */
    znear_outcome outcome;
    size_t rows;
    size_t unapplied_rows, unknown_rows; /* of a refused write that other shards took; the fates say which */

    record_type type;
    znear_text index;
    size_t size; /* of the encoded record */
    _Alignas(8) uint8_t record[];
} job;

/* NULL if memory ran out. `scratch` is any buffer, to encode in. */
job *job_new(const record *record, bytes *scratch);
void job_free(job *job);

/* An estimate of the memory that a record adds. */
size_t job_growth(const record *record, size_t encoded_size);

void job_refuse(job *job, const problem *problem);

/* Starts as {0}. */
typedef struct job_list {
    job *first, *last;
} job_list;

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
