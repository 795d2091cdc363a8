/* Requests of one shape, pipelined or from several sessions, handled as one batch.
 *
 * They may differ in their point, id, field values, expiry and parameters. Their cache misses then overlap, a filter is
 * parsed once, and writes share one mutation. Clients cannot tell, except that near --max-memory such writes are
 * admitted or refused together. */
#pragma once

#include "api/decode.h"
#include "api/reply.h"
#include "api/request_template.h"

enum { BATCH_QUERIES = 64, BATCH_NEIGHBOURS = 64 /* the greatest k */, BATCH_WRITES = 256 };

/* A call to the shards costs as much as hundreds of searches, so it takes more queries if their k is small. */
enum { BATCH_QUERIES_ACROSS_SHARDS = 256 };

typedef struct request_batch {
    size_t count;
    size_t bytes_behind;            /* of the frames after the first */
    const reply_sink *const *sinks; /* for their replies, if they come from different sessions; else NULL */
    binding *bindings;              /* request after request */
    request_template pattern;
} request_batch;

/* The most requests in a batch that this one leads. */
size_t batch_limit(const Znear__Request *leader, bool across_shards);

/* Looks at the `size` bytes of input behind a request's frame. False if no request there can join it. */
bool batch_form(request_batch *batch, const Znear__Request *leader, const frame *frame, size_t size, size_t most,
                arena *arena);

/* For a front end without frames, whose queries are alike but for their geo points and their filters' parameters.
 * The filters may be NULL, and the batch borrows what it is given. batch_begin_queries() makes room for `most` queries,
 * and is false if there is no memory, or if the filter has too many parameters. */
bool batch_filters_are_alike(const Znear__Filter *a, const Znear__Filter *b);
bool batch_begin_queries(request_batch *batch, const Znear__Filter *where, size_t most, arena *arena);
void batch_add_query(request_batch *batch, const double *lat, const double *lon, const Znear__Filter *where);

/* These widen what was decoded from the first request to the whole batch. */
bool batch_widen_query(const request_batch *batch, decoder *decoder, znear_query *query, const double **points);
bool batch_widen_write(const request_batch *batch, decoder *decoder, mutation *write);

/* Widens a copy of the first request's query instead, for other nodes. With *parameters_per_point, its filter has the
 * parameters of each request in turn. */
bool batch_widen_message(const request_batch *batch, decoder *decoder, Znear__Nearest *query,
                         bool *parameters_per_point);

uint64_t batch_request_id(const request_batch *batch, size_t which);

/* Sends each query of call->batch its share of the results; on failure, none. */
bool batch_reply(call *call, const znear_results *results, row_shape shape);
