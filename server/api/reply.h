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

void reply_error(envelope to, const problem *problem);
void reply_done(envelope to);
void reply_data(envelope to, const bytes *data);
void reply_membership(envelope to, const uint8_t *inside, size_t count);
void reply_exits(envelope to, const double *distances, const uint32_t *halfspaces, size_t count);
void reply_welcome(envelope to, bool durable, bool read_only);

/* The result of a finished job, good or bad. Resets the arena. */
void reply_job(bytes *out, const job *job, arena *arena);

/* These draw on the arena, and return false having sent nothing. */
bool reply_rows(envelope to, const znear_results *results, row_shape shape, arena *arena, problem *problem);
bool reply_indexes(envelope to, const lease *leases, size_t count, workspace *workspace, problem *problem);
