/* From the engine's answers to reply frames. A lack of memory for the frame itself shows in out->failed. */
#pragma once

#include "api/call.h"

/* Where a reply goes. */
typedef struct envelope {
    bytes *out;
    uint64_t id;
    bool more;
} envelope;

static inline envelope envelope_for(const call *call) {
    return (envelope){.out = call->out, .id = call->request->id};
}

/* What the results do not say about themselves. */
typedef struct row_shape {
    size_t dimension;
    bool geo, stats;
} row_shape;

void reply_error(envelope to, const error *error);
void reply_done(envelope to);
void reply_data(envelope to, const bytes *data);
void reply_membership(envelope to, const uint8_t *inside, size_t count);
void reply_exits(envelope to, const double *distances, const uint32_t *halfspaces, size_t count);
void reply_welcome(envelope to, bool durable, bool read_only);

/* The result of a finished job, good or bad. Resets the arena. */
void reply_job(bytes *out, const job *job, arena *arena);

/* Why one of a job's separate rows was refused, or NULL. */
const error *job_row_error(const job *job, size_t row);

/* The answers to some of the queries in a znear_results. */
typedef struct row_span {
    size_t first_query, query_count;
    size_t first_row, row_count;
} row_span;

/* These return false having sent nothing. */
bool reply_rows(envelope to, const znear_results *results, row_shape shape, error *error);
bool reply_row_span(envelope to, const znear_results *results, row_span span, row_shape shape, error *error);
bool reply_indexes(envelope to, const lease *leases, size_t count, workspace *workspace, error *error);
