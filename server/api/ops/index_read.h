/* The steps that all reads of one index share. Those that return false have set the call's error. */
#pragma once

#include "api/decode.h"
#include "api/stream.h"

typedef struct index_read {
    call *call;
    lease *lease;
    decoder decoder;
    znear_info info;
    znear_results *results;
} index_read;

/* An answer with more rows than this is made off the loop. */
enum { QUICK_ROWS = 8192 };

/* Leases the index that the request names. */
bool read_begin(call *call, index_read *read);

/* Whether the points decoded so far have the index's dimension and kind of coordinates. */
bool read_check_points(const index_read *read);

row_shape read_shape(const index_read *read, const Znear__Select *select);

/* Between these the live index stands still, for a call that a snapshot cannot serve. */
bool read_live_begin(index_read *read);
void read_live_end(index_read *read);

/* Looks the points up into read->results. */
bool read_by_ids(index_read *read, znear_ids ids, size_t count, const znear_select *select);

/* Ends a Range that names zones, given the rest of it. */
bool range_over_zones(index_read *read, znear_range *range);

/* These end a read whose search gave `status`: with read->results as the reply, or with call->stream. */
bool read_reply(const index_read *read, znear_status status, const Znear__Select *select);
bool read_open_stream(const index_read *read, znear_status status, const Znear__Select *select);
