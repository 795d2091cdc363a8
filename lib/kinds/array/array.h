/* The `array` kind: points that are merely sorted, in a randomly shifted Morton order.
 *
 * Nothing is stored for the search but the points. A run of them lies in the smallest quadtree cube that holds its
 * first and its last, so a binary search is also a descent of a quadtree. The shift affects only the time. */
#pragma once

#include "kernels/measure.h"
#include "kinds/layered/base.h"

enum { ARRAY_DIMS = 16 };

/* Keys are ordered by their cells in a grid of 2^52 a side, whose outermost cells reach to infinity. */
static const int64_t LAST_CELL = (INT64_C(1) << 52) - 1;

typedef struct array {
    base base;
    double scale, unit; /* cells per unit of key, and its inverse */
    double origin[ARRAY_DIMS], shift[ARRAY_DIMS];
} array;

#define EACH_AXIS _Pragma("GCC unroll 3") for (int axis = 0; axis < dims; axis++)

/* Of a key with `offset` added on each axis. Never decreases as a coordinate grows, rounding and all. */
INLINE void cell_of_key(int dims, const array *self, const double *key, double offset, uint64_t *cell) {
    EACH_AXIS {
        double x = (key[axis] + offset - self->origin[axis]) * self->scale + self->shift[axis];
        x = MAX(x, 0);
        cell[axis] = (uint64_t)(int64_t)MIN(x, (double)LAST_CELL);
    }
}

INLINE point_ref array_ref(const array *self, size_t row) {
    return folio_plain_ref(&self->base.folio, row);
}

INLINE void cell_of_row(shape shape, const array *self, size_t row, uint64_t *cell) {
    const double *key = ref_point(array_ref(self, row), shape.width);
    double unit_vector[ARRAY_DIMS];
    if (shape.metric == ZNEAR_GEO || shape.metric == ZNEAR_COSINE)
        space_keys(&self->base.ground->space, key, 0, 1, unit_vector), key = unit_vector;
    cell_of_key(shape.dims, self, key, 0, cell);
}

/* The axis whose highest differing bit is the highest decides. */
INLINE bool precedes(int dims, const uint64_t *a, const uint64_t *b) {
    uint64_t highest = 0, before = 0;
    EACH_AXIS {
        uint64_t differing = a[axis] ^ b[axis];
        uint64_t decides = (differing & ~highest) > highest;
        before ^= (before ^ (a[axis] < b[axis])) & decides;
        highest |= differing;
    }
    return before;
}

/* The smallest cube that holds two cells, widened by the rounding of cell_of_key(). */
INLINE void cube_of(int dims, const array *self, const uint64_t *a, const uint64_t *b, double *low, double *high) {
    uint64_t differing = 1;
    EACH_AXIS differing |= a[axis] ^ b[axis];
    uint64_t inner = UINT64_MAX >> __builtin_clzll(differing);
    EACH_AXIS {
        int64_t start = (int64_t)(a[axis] & ~inner), end = (int64_t)(a[axis] | inner);
        double shift = self->shift[axis], origin = self->origin[axis];
        low[axis] = start == 0 ? -INFINITY : origin + ((double)(start - 4) - shift) * self->unit;
        high[axis] = end == LAST_CELL ? INFINITY : origin + ((double)(end + 4) - shift) * self->unit;
    }
}

typedef struct array_kernels {
    znear_status (*nearest)(search *search, const asking *asked);
} array_kernels;
