/* Brute force, in long double and by other formulas than the engine's. It shares only the public types with lib/. */
#pragma once

#include "support/engine.h"

typedef struct oracle_space {
    znear_metric metric;
    double p;
    int dimension;
} oracle_space;

long double oracle_distance(const oracle_space *space, const double *a, const double *b);

/* How far a reported distance may be from the true one. */
long double oracle_tolerance(const oracle_space *space, long double distance);

/* The same between two points, in any metric. Under dot it depends on the terms, which may cancel, and not on their
 * sum. */
long double oracle_tolerance_between(const oracle_space *space, const double *a, const double *b, long double distance);

bool oracle_in_box(const oracle_space *space, const double *point, const double *low, const double *high);

/* The sorts of data that break indexes. */
typedef enum scatter {
    SCATTER_UNIFORM,
    SCATTER_CLUSTERS,
    SCATTER_DUPLICATES,
    SCATTER_LINE,
    SCATTER_GRID,
    SCATTER_SORTED,
    SCATTER_OFFSET,
    SCATTER_TINY,
    SCATTER_HUGE,
    SCATTER_OUTLIERS,
    SCATTER_SCALES,
    SCATTER_COUNT,
} scatter;

/* A legal point. `turn` counts the points drawn so far. */
void scatter_point(scatter scatter, const oracle_space *space, randomness *random, size_t turn, double *point);
