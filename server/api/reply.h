/* The replies that handlers send, each made from the engine's answer and given to a sink. */
#pragma once

#include "api/call.h"

#define CLAIM_UNANSWERED_MESSAGE "the points were claimed, but there is no memory for the answer"

static inline reply_target target_of(const call *call) {
    return (reply_target){.sink = call->sink, .id = call->request->id};
}

void reply_error(reply_target to, const error *error);
void reply_done(reply_target to);
void reply_data(reply_target to, const bytes *data);
void reply_membership(reply_target to, const uint8_t *inside, size_t count);
void reply_exits(reply_target to, const double *distances, const uint32_t *halfspaces, size_t count);
void reply_claimed(reply_target to, const znear_results *claimed, row_shape shape);
void reply_welcome(reply_target to, bool durable, bool read_only);

/* The result of a finished job, good or bad. Resets the arena. */
void reply_job(const reply_sink *sink, const job *job, arena *arena);

/* Why one of a job's separate rows was refused, or NULL. */
const error *job_row_error(const job *job, size_t row);

/* These return false having sent nothing. */
bool reply_message(reply_target to, Znear__Reply *reply, error *error);
bool reply_indexes(reply_target to, const lease *leases, size_t count, workspace *workspace, error *error);

static inline bool reply_rows(reply_target to, const znear_results *results, row_shape shape, error *error) {
    row_span all = {.query_count = results->query_count, .row_count = results->count};
    return to.sink->format->write_rows(to, results, all, shape, error);
}
