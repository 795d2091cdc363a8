#include "catalog/job.h"

/* A point takes about twice its bytes, for blocks are rarely full, and a share of the nodes and the id table. */
size_t job_growth(const record *record, size_t encoded_size) {
    enum { EMPTY_INDEX = 80 << 10, PER_POINT = 48 };

    if (record->type == RECORD_CREATE) return EMPTY_INDEX;
    size_t written = 0;
    for (size_t i = 0; i < record->change_count; i++)
        if (record->changes[i].action <= ZNEAR_UPDATE) written += record->changes[i].count;
    return written > 0 ? 2 * encoded_size + PER_POINT * written : 0;
}

job *job_new(const record *record) {
    enum { LONG_BYTES = 256 << 10 };

    size_t size = record_encode_at(record, NULL), rows = record_rows(record);
    job *made = znear_malloc(sizeof *made + size + rows);
    if (made == NULL) return NULL;
    *made = (job){.takes_long = size > LONG_BYTES,
                  .growth = job_growth(record, size),
                  .rows = rows,
                  .type = record->type,
                  .size = size};
    record_encode_at(record, made->record);
    made->index = record_name(made->record, made->size);
    made->outcome.fates = made->record + made->size;
    return made;
}

void job_free(job *job) {
    znear_polytope_free(job->built);
    znear_free(job->problem);
    znear_free(job->request_ids);
    znear_free(job->row_problems);
    znear_free(job);
}

void job_refuse(job *job, const problem *problem) {
    job->refused = true;
    if (job->problem == NULL) job->problem = znear_malloc(sizeof *problem);
    if (job->problem != NULL) *job->problem = *problem;
}

void jobs_deliver(job_list jobs) {
    for (job *first = jobs.first, *next; first != NULL; first = next) {
        job *last = first;
        while (last->next != NULL && last->next->mailbox == first->mailbox) last = last->next;
        next = last->next;
        first->deliver(first->mailbox, first, last);
    }
}
