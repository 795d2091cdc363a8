/* Residual codes: the difference between a vector and the centre of its cell, at 1, 2 or 4 bits a coordinate.
 *
 * Vectors are first turned by a fixed random rotation. The rounding error of a code then points in no particular
 * direction, so its effect on a distance is nearly normal, with a deviation that is known for each point and any query.
 * The method is RaBitQ (Gao and Long, 2024).
 *
 * Codes are scanned in blocks of 16:
 *
 *     lines            4 bytes of each code. Field f of byte b in line l is coordinate 4 (l fields + f) + b
 *     a listing_tail   what else is known of each
 */
#pragma once

#include "kinds/vectors/codes.h"

typedef struct residual_format {
    int length; /* of a rotated vector: the dimension, padded to whole lines and to a multiple of 16 */
    int bits;
} residual_format;

/* A listing is a point's entry in one cell. */
typedef struct listing_tail {
    float square[CODES]; /* of the residual; infinite in an unused lane */
    float step[CODES];   /* between two levels of the code */
    uint32_t row[CODES];
    uint32_t partner[CODES]; /* another cell that lists the row */
} listing_tail;

INLINE size_t residual_lines(residual_format format) {
    return (size_t)format.length * (size_t)format.bits / 32;
}

INLINE size_t residual_block_bytes(residual_format format) {
    return residual_lines(format) * 4 * CODES + sizeof(listing_tail);
}

INLINE listing_tail *listing_tail_of(const char *block, residual_format format) {
    return (listing_tail *)(block + residual_lines(format) * 4 * CODES);
}

/* A score is the bits of a float, so arranged that they order as it does. */
INLINE int32_t score_of_float(float value) {
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

INLINE float float_of_score(int32_t score) {
    int32_t bits = score < 0 ? score ^ INT32_MAX : score;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* The score of the greatest finite float. */
enum { WORST_SCORE = 0x7f7fffff };

typedef struct rotated_query {
    const float *vector;
    float length;
    float deviations; /* a score is the estimate of a squared distance, less this many standard deviations */
} rotated_query;

/* A cell is its rotated centre, and then blocks. */
typedef struct cell_scan {
    residual_format format;
    const char *cell;
    size_t blocks;
    const char *next_cell; /* to prefetch */

    int32_t *scores;            /* gets 16 for each block */
    const listing_tail **tails; /* gets one for each block */
} cell_scan;

typedef struct residual_kernels {
    /* Keeps all lengths and angles. */
    void (*rotate)(float *vector, int length);

    /* Sets one lane of a block to the code, square and step of a rotated residual. */
    void (*encode)(residual_format format, const float *residual, char *block, int lane);

    void (*scan_cell)(const cell_scan *scan, const rotated_query *from);
} residual_kernels;

const residual_kernels *residual_kernels_for(const space *space);
