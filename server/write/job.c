#include "write/job.h"

#include "base/memory.h"

/* A point takes about twice its bytes, for blocks are rarely full, and a share of the nodes and the id table. */
size_t job_growth(const mutation *mutation, size_t encoded_size) {
    enum { EMPTY_INDEX = 80 << 10, PER_POINT = 48, PER_ZONE = 192 };

    if (mutation->type == MUTATION_CREATE) return EMPTY_INDEX;
    size_t written = 0, zones = 0;
    size_t point_bytes = 0; /* Points that are encoded as floats may be stored as doubles. */
    for (size_t i = 0; i < mutation->change_count; i++) {
        const znear_change *change = &mutation->changes[i];
        if (!znear_action_deletes(change->action)) written += change->count;
        if (change->row_regions != NULL) zones += change->count;
        if (change->points != NULL) point_bytes += change->count * mutation->dimension * sizeof(double);
    }
    if (zones > 0) return 4 * encoded_size + (PER_POINT + PER_ZONE) * written; /* Polygons are kept prepared too. */
    return written > 0 ? 2 * MAX(encoded_size, point_bytes) + PER_POINT * written : 0;
}

/* A rename is decoded without allocating. */
static znear_text new_name_in(const job *rename) {
    mutation decoded;
    mutation_decode(rename->mutation, rename->size, &(arena){0}, &decoded);
    return decoded.to;
}

job *job_new(const mutation *mutation) {
    enum { LONG_BYTES = 256 << 10 };

    size_t size = mutation_encode_at(mutation, NULL), rows = mutation_rows(mutation);
    job *made = znear_malloc(sizeof *made + size + rows);
    if (made == NULL) return NULL;
    *made =
        (job){.takes_long = size > LONG_BYTES || mutation->type == MUTATION_RENAME || mutation->type == MUTATION_ALTER,
              .searches = mutation_deletes_where(mutation),
              .growth = job_growth(mutation, size),
              .rows = rows,
              .type = mutation->type,
              .size = size};
    mutation_encode_at(mutation, made->mutation);
    made->index = mutation_name(made->mutation, made->size);
    if (made->type == MUTATION_RENAME) made->new_name = new_name_in(made);
    made->outcome.fates = made->mutation + made->size;
    return made;
}

void job_free(job *job) {
    znear_polytope_free(job->built);
    point_claim_free(job->point_claim);
    znear_free(job->error);
    znear_free(job->request_ids);
    znear_free(job->row_errors);
    znear_free(job);
}

void job_refuse(job *job, const error *error) {
    job->refused = true;
    memory_priority before = memory_set_priority(MEMORY_VITAL); /* NO_MEMORY must not stand in for OUTCOME_UNKNOWN. */
    if (job->error == NULL) job->error = znear_malloc(sizeof *error);
    memory_set_priority(before);
    if (job->error != NULL) *job->error = *error;
}

void jobs_deliver(job_list jobs) {
    for (job *first = jobs.first, *next; first != NULL; first = next) {
        job *last = first;
        while (last->next != NULL && last->next->mailbox == first->mailbox) last = last->next;
        next = last->next;
        first->deliver(first->mailbox, first, last);
    }
}
