/* One halfspace a·x <= b, as a row of dims + 1 numbers, and the arithmetic on it that must not lose precision. */
#pragma once

#include "base/base.h"
#include "znear_polytope.h"

enum { MAX_AXES = ZNEAR_MAX_POLYTOPE_DIMENSION };

/* The b of a scaled row whose plane is beyond every valid point. */
#define FAR_AWAY 1e160

typedef struct halfspaces {
    int dims, count;
    const double *rows;
} halfspaces;

INLINE const double *halfspace_at(const halfspaces *all, int number) {
    return all->rows + (ptrdiff_t)number * (all->dims + 1);
}

INLINE double inner_product(int dims, const double *a, const double *b) {
    double sum = a[0] * b[0];
    for (int k = 1; k < dims; k++) sum += a[k] * b[k];
    return sum;
}

INLINE double largest_size(int dims, const double *vector) {
    double largest = 0;
    for (int k = 0; k < dims; k++) largest = MAX(largest, fabs(vector[k]));
    return largest;
}

INLINE double sum_of_sizes(int dims, const double *vector) {
    double sum = 0;
    for (int k = 0; k < dims; k++) sum += fabs(vector[k]);
    return sum;
}

INLINE void swap_numbers(int count, double *a, double *b) {
    for (int k = 0; k < count; k++) {
        double held = a[k];
        a[k] = b[k];
        b[k] = held;
    }
}

/* Writes the unit vector along a non-zero one, and returns its length. No square overflows or underflows. */
double normalise(int dims, const double *vector, double *unit);

/* The same halfspace with its largest coefficient in [1, 2), by an exact power of two. A row of zeros, which must
 * have b >= 0, becomes a plane FAR_AWAY. */
void halfspace_scale(int dims, const double *row, double *scaled);

/* b - a·x for a scaled row, as if in twice the precision: far from the origin the terms all but cancel. */
double halfspace_slack(int dims, const double *scaled, const double *point);
