/* Convoys: pipelined queries that differ only in their point, answered as one batch. Their cache misses then overlap,
 * and their filter is compiled and looked up once. Clients cannot tell. */
#pragma once

#include "api/reply.h"

enum { CONVOY_SIZE = 64, CONVOY_DIMENSION = 16 };

typedef struct convoy {
    Znear__Request request; /* the leader's, with all the points */
    Znear__Nearest nearest;
    Znear__Points points;
    size_t count;
    size_t bytes_behind; /* of the frames after the leader's */
    uint64_t ids[CONVOY_SIZE];
    double values[CONVOY_SIZE * CONVOY_DIMENSION];
} convoy;

/* Looks at the input behind a `nearest` request. False if none of it can join. */
bool convoy_form(convoy *convoy, const Znear__Request *leader, const uint8_t *input, size_t size, arena *arena);

/* Sends each request of call->convoy its share of the results; on failure, none. */
bool convoy_reply(call *call, const znear_results *results, row_shape shape);
