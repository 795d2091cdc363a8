/* Reported distances between vectors, computed in double precision.
 *
 * Every instruction set keeps the same 16 partial sums and adds them up in the same order, so all give the same bits.
 * A float is made a double before anything else is done with it, so the way that a vector is stored changes none. */
#pragma once

#include "kernels/simd.h"
#include "space/space.h"

enum { PARTS = 16, PART_VECTORS = PARTS / DOUBLES };

static const float PART_NUMBERS[PARTS] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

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
INLINE void add_parts(bool cosine, bool is_single, const double *query, const void *point, int skipped,
                      partial_sums *sums) {
#pragma GCC unroll 8
    for (ptrdiff_t v = 0; v < PART_VECTORS; v++) {
        doubles x = is_single ? doubles_of_floats((const single *)point + v * DOUBLES) : ((const doubles *)point)[v];
        doubles y = ((const doubles *)query)[v];
        if (skipped > 0) {
            longs counts = (longs)(doubles_of_floats(PART_NUMBERS + v * DOUBLES) >= skipped);
            x = doubles_select(counts, x, (doubles){0});
            y = doubles_select(counts, y, (doubles){0});
        }
        sums[0].parts[v] += cosine ? x * y : (x - y) * (x - y);
        if (cosine) sums[1].parts[v] += x * x;
    }
}

INLINE void sum_over(bool cosine, bool is_single, int width, const double *query, const double *point, double *totals) {
    partial_sums sums[2] = {0};
    size_t size = is_single ? sizeof(single) : sizeof(double);
    int axis = 0;
    for (; axis + PARTS <= width; axis += PARTS)
        add_parts(cosine, is_single, query + axis, (const char *)point + axis * size, 0, sums);
    if (axis < width && axis > 0) { /* The last 16 overlap those before. */
        int last = width - PARTS;
        add_parts(cosine, is_single, query + last, (const char *)point + last * size, axis - last, sums);
    } else if (axis < width) {
        double query_rest[PARTS] = {0};
        double point_rest[PARTS] = {0};
        memcpy(query_rest, query + axis, (width - axis) * sizeof *query);
        memcpy(point_rest, (const char *)point + axis * size, (width - axis) * size);
        add_parts(cosine, is_single, query_rest, point_rest, 0, sums);
    }
    for (int i = 0; i <= cosine; i++) totals[i] = total_of(sums[i]);
}

/* ---- The rare cases in which those sums lose too much ---- */

/* For a point so near that the squares of the differences underflow. */
static double tiny_l2_distance(const space *space, const double *query, const double *point) {
    double total = 0;
    for (int axis = 0; axis < space->width; axis++) {
        double difference = (stored_coordinate(space->single, point, axis) - query[axis]) * 0x1p600;
        total += difference * difference;
    }
    return sqrt(total) * 0x1p-600;
}

/* The vector may have any length but zero. */
static void make_unit_vector(bool is_single, int width, const double *vector, double *unit) {
    double totals[2];
    for (int axis = 0; axis < width; axis++) unit[axis] = stored_coordinate(is_single, vector, axis);
    sum_over(true, false, width, unit, unit, totals);
    if (totals[1] < LEAST_SAFE_SQUARE) {
        for (int axis = 0; axis < width; axis++) unit[axis] *= 0x1p600;
        sum_over(true, false, width, unit, unit, totals);
    }
    double weight = 1 / sqrt(totals[1]);
    for (int axis = 0; axis < width; axis++) unit[axis] *= weight;
}

/* Half the square of the chord between the two directions. Unlike a dot product, it tells tiny angles apart. */
static double cosine_distance_by_chord(const space *space, const double *query, const double *point) {
    ALIGNED double units[2][ZNEAR_MAX_DIMENSION];
    double square;
    make_unit_vector(false, space->width, query, units[0]);
    make_unit_vector(space->single, space->width, point, units[1]);
    sum_over(false, false, space->width, units[0], units[1], &square);
    return MIN(square / 2, 2);
}

/* ---- Distances ---- */

INLINE void measure_l2(bool is_single, const space *space, const double *query, const double *const *points, int count,
                       double *distances) {
    for (int i = 0; i < count; i++) {
        double square;
        sum_over(false, is_single, space->width, query, points[i], &square);
        distances[i] = UNLIKELY(square < LEAST_SAFE_SQUARE) ? tiny_l2_distance(space, query, points[i]) : sqrt(square);
    }
}

/* Whether its product with another such square neither overflows nor underflows. */
INLINE bool is_moderate_square(double square) {
    return square > 0x1p-400 && square < 0x1p400;
}

INLINE void measure_cosine(bool is_single, const space *space, const double *query, const double *const *points,
                           int count, double *distances) {
    const double least_by_dot_product = 0x1p-24; /* Below this, cancellation has taken half the digits. */
    double own[2];
    sum_over(true, false, space->width, query, query, own);
    for (int i = 0; i < count; i++) {
        double totals[2];
        sum_over(true, is_single, space->width, query, points[i], totals);
        double distance = 1 - totals[0] / sqrt(own[1] * totals[1]);
        bool is_sound = is_moderate_square(own[1]) && is_moderate_square(totals[1]) && distance >= least_by_dot_product;
        distances[i] = is_sound ? MIN(distance, 2) : cosine_distance_by_chord(space, query, points[i]);
    }
}

INLINE void measure_dot(bool is_single, const space *space, const double *query, const double *const *points, int count,
                        double *distances) {
    for (int i = 0; i < count; i++) {
        double totals[2];
        sum_over(true, is_single, space->width, query, points[i], totals);
        distances[i] = 0.0 - totals[0]; /* Unlike a negation, this never gives -0.0. */
    }
}

INLINE void round_to_floats(const double *values, int count, double *rounded) {
    ALIGNED single narrow[ZNEAR_MAX_DIMENSION];
    int whole = count - count % DOUBLES;
    for (int at = 0; at < whole; at += DOUBLES)
        *(half_floats *)(narrow + at) = __builtin_convertvector(*(const doubles *)(values + at), half_floats);
    for (int at = 0; at < whole; at += DOUBLES) *(doubles *)(rounded + at) = doubles_of_floats(narrow + at);
    for (int at = whole; at < count; at++) rounded[at] = (float)values[at];
}

/* The query is rounded if the points were, so that a point is at 0 from itself. */
static inline void measure_vectors(const space *space, const double *query, const double *const *points, int count,
                                   double *distances) {
    ALIGNED double rounded[ZNEAR_MAX_DIMENSION];
    if (space->rounds) {
        round_to_floats(query, space->width, rounded);
        query = rounded;
    }
    if (space->metric == ZNEAR_COSINE && space->single)
        measure_cosine(true, space, query, points, count, distances);
    else if (space->metric == ZNEAR_COSINE)
        measure_cosine(false, space, query, points, count, distances);
    else if (space->metric == ZNEAR_DOT && space->single)
        measure_dot(true, space, query, points, count, distances);
    else if (space->metric == ZNEAR_DOT)
        measure_dot(false, space, query, points, count, distances);
    else if (space->single)
        measure_l2(true, space, query, points, count, distances);
    else
        measure_l2(false, space, query, points, count, distances);
}
