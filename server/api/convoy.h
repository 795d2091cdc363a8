/* Convoys: requests, pipelined or from several sessions, that differ only in their point, and their row's id, handled
 * as one batch. Their cache misses then overlap, a filter is compiled and looked up once, and writes share one record.
 * Clients cannot tell,
 * except that near --max-memory such writes are admitted or refused together. */
#pragma once

#include "api/reply.h"

enum { CONVOY_SIZE = 64, CONVOY_DIMENSION = 16, CONVOY_FRAME_BYTES = 1024 };

typedef struct convoy {
    Znear__Request request; /* the leader's, with all the rows */
    Znear__Nearest nearest;
    Znear__Write write;
    Znear__Change change, *changes[1];
    Znear__Points points;
    size_t count;
    size_t bytes_behind;       /* of the frames after the leader's */
    uint64_t ids[CONVOY_SIZE]; /* of the requests */
    bytes *const *outs;        /* for their replies, if they come from different sessions; else NULL */
    uint64_t row_ids[CONVOY_SIZE];
    ProtobufCBinaryData row_text_ids[CONVOY_SIZE];
    double values[CONVOY_SIZE * CONVOY_DIMENSION];
} convoy;

/* Looks at the input behind a `nearest` or a `write`. False if none of it can join. */
bool convoy_form(convoy *convoy, const Znear__Request *leader, const uint8_t *input, size_t size, arena *arena);

/* Sends each query of call->convoy its share of the results; on failure, none. */
bool convoy_reply(call *call, const znear_results *results, row_shape shape);
