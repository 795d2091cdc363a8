/* Reported distances between points stored as floats, computed in double precision.
 *
 * Every instruction set keeps the same 16 partial sums and adds them up in the same order, so all give the same bits.
 */
#pragma once

#include "kernels/simd.h"
#include "space/space.h"

enum { PARTS = 16, PART_VECTORS = PARTS / DOUBLES };

typedef struct partial_sums {
    doubles parts[PART_VECTORS];
} partial_sums;

INLINE double total_of(partial_sums sums) {
    for (int half = PART_VECTORS / 2; half > 0; half /= 2)
        for (int v = 0; v < half; v++) sums.parts[v] += sums.parts[v + half];
    double lanes[DOUBLES];
    *(doubles *)lanes = sums.parts[0];
#pragma GCC unroll 4
    for (int half = DOUBLES / 2; half > 0; half /= 2)
#pragma GCC unroll 4
        for (int lane = 0; lane < half; lane++) lanes[lane] += lanes[lane + half];
    return lanes[0];
}

/* With `cosine`, sums[0] gains dot products and sums[1] the point's squares; else sums[0] gains squared differences. */
INLINE void add_parts(bool cosine, const double *query, const single *point, partial_sums *sums) {
#pragma GCC unroll 8
    for (ptrdiff_t v = 0; v < PART_VECTORS; v++) {
        doubles x = doubles_of_floats(point + v * DOUBLES), y = ((const doubles *)query)[v];
        sums[0].parts[v] += cosine ? x * y : (x - y) * (x - y);
        if (cosine) sums[1].parts[v] += x * x;
    }
}

/* `query` is padded with zeros to a multiple of PARTS. */
INLINE void sum_over(bool cosine, int width, const double *query, const single *point, double *totals) {
    partial_sums sums[2] = {0};
    int axis = 0;
    for (; axis + PARTS <= width; axis += PARTS) add_parts(cosine, query + axis, point + axis, sums);
    if (axis < width) {
        single rest[PARTS] = {0};
        memcpy(rest, point + axis, (width - axis) * sizeof *rest);
        add_parts(cosine, query + axis, rest, sums);
    }
    for (int i = 0; i <= cosine; i++) totals[i] = total_of(sums[i]);
}

/* The query is rounded as the points were, so that a point is at 0 from itself. */
static inline void measure_singles(const space *space, const double *from, const double *const *points, int count,
                                   double *distances) {
    int width = space->width, axis = 0;
    ALIGNED single rounded[ZNEAR_MAX_DIMENSION + PARTS];
    ALIGNED double query[ZNEAR_MAX_DIMENSION + PARTS];
    for (; axis + DOUBLES <= width; axis += DOUBLES)
        *(half_floats *)(rounded + axis) = __builtin_convertvector(*(const doubles *)(from + axis), half_floats);
    for (; axis % PARTS != 0 || axis < width; axis++) rounded[axis] = axis < width ? (float)from[axis] : 0;
    for (int at = 0; at < axis; at += DOUBLES) *(doubles *)(query + at) = doubles_of_floats(rounded + at);

    double own[2], totals[2];
    if (space->metric == ZNEAR_COSINE) sum_over(true, width, query, rounded, own);
    for (int i = 0; i < count; i++) {
        if (space->metric == ZNEAR_COSINE) {
            sum_over(true, width, query, (const single *)points[i], totals);
            distances[i] = MIN(MAX(1 - totals[0] / sqrt(own[1] * totals[1]), 0), 2);
        } else {
            sum_over(false, width, query, (const single *)points[i], totals);
            distances[i] = sqrt(totals[0]);
        }
    }
}
