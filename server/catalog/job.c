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

job *job_new(const record *record, bytes *scratch) {
    scratch->size = 0;
    record_encode(record, scratch);
    size_t rows = record_rows(record);
    job *made = scratch->failed ? NULL : malloc(sizeof *made + scratch->size + rows);
    if (made == NULL) {
        bytes_release(scratch);
        return NULL;
    }
    *made =
        (job){.type = record->type, .rows = rows, .size = scratch->size, .growth = job_growth(record, scratch->size)};
    memcpy(made->record, scratch->data, scratch->size);
    made->index = record_name(made->record, made->size);
    made->outcome.fates = made->record + made->size;
    return made;
}

void job_free(job *job) {
    znear_polytope_free(job->built);
    free(job->problem);
    free(job->request_ids);
    free(job->row_problems);
    free(job);
}

void job_refuse(job *job, const problem *problem) {
    job->refused = true;
    if (job->problem == NULL) job->problem = malloc(sizeof *problem);
    if (job->problem != NULL) *job->problem = *problem;
}
