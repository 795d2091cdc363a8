/* The `array` kind: points that are merely sorted, in a randomly shifted Morton order.
 *
 * Nothing is stored for the search but the points. A run of them lies in the smallest quadtree cube that holds its
 * first and its last, so a binary search is also a descent of a quadtree. The shift affects only the time.
 * Points at one position lie side by side, in the order of their ids. */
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
    return page_array_plain_ref(&self->base.pages, row);
}

INLINE void cell_of_row(kernel_shape shape, const array *self, size_t row, uint64_t *cell) {
    const double *key = ref_point(array_ref(self, row), shape.width);
    double unit_vector[ARRAY_DIMS];
    if (shape.metric == ZNEAR_GEO || shape.metric == ZNEAR_COSINE) {
        space_keys(&self->base.context->space, key, 0, 1, unit_vector);
        key = unit_vector;
    }
    cell_of_key(shape.dims, self, key, 0, cell);
}

/* Whether all the rows from `first` to `last` have one position. */
INLINE bool rows_coincide(int width, const array *self, size_t first, size_t last) {
    return same_words(ref_point(array_ref(self, first), width), ref_point(array_ref(self, last), width), width);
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

/* The highest bit in which two cells differ on any axis, or else 1. */
INLINE uint64_t top_difference(int dims, const uint64_t *a, const uint64_t *b) {
    uint64_t differing = 1;
    EACH_AXIS differing |= a[axis] ^ b[axis];
    return UINT64_C(1) << (63 - __builtin_clzll(differing));
}

/* The smallest quadtree cube that holds two cells, less the halves that lie before or after both in the order. It is
 * widened by the rounding of cell_of_key(). */
INLINE void cube_of(int dims, const array *self, const uint64_t *a, const uint64_t *b, double *low, double *high) {
    uint64_t top = top_difference(dims, a, b), inner = top - 1;
    EACH_AXIS {
        inner |= (a[axis] ^ b[axis]) & top;
        int64_t start = (int64_t)(a[axis] & ~inner), end = (int64_t)(a[axis] | inner);
        double shift = self->shift[axis], origin = self->origin[axis];
        low[axis] = start == 0 ? -INFINITY : origin + ((double)(start - 4) - shift) * self->unit;
        high[axis] = end == LAST_CELL ? INFINITY : origin + ((double)(end + 4) - shift) * self->unit;
    }
}

/* A gap bounds a Minkowski distance only within a factor, which from afar takes in most of the points. So this measures
 * the distance to the cube, and gives the gap that promises as much. */
static inline double sharp_gap(int dims, const space *space, const double *key, const double *low, const double *high) {
    double nearest[ARRAY_DIMS];
    for (int axis = 0; axis < dims; axis++) nearest[axis] = MAX(low[axis], MIN(key[axis], high[axis]));
    return minkowski(dims, space->p, key, nearest) * (1 - 0x1p-40) / space->below;
}

INLINE double gap_to_cube(kernel_shape shape, const array *self, const double *key, const uint64_t *a,
                          const uint64_t *b) {
    double low[ARRAY_DIMS], high[ARRAY_DIMS];
    ASSUME(shape.dims > 0);
    cube_of(shape.dims, self, a, b, low, high);
    double gap = box_gap(shape.norm, shape.dims, key, low, high);
    if (shape.metric != ZNEAR_MINKOWSKI || !(gap > 4 * (high[0] - low[0]))) return gap;
    double sharp = sharp_gap(shape.dims, &self->base.context->space, key, low, high);
    return MAX(gap, sharp);
}

/* A short run that crosses a high boundary has a huge cube, so each side of its highest boundary gets its own. */
INLINE double gap_to_run(kernel_shape shape, const array *self, const double *key, size_t first, size_t last) {
    uint64_t a[ARRAY_DIMS], b[ARRAY_DIMS], a_end[ARRAY_DIMS], b_start[ARRAY_DIMS];
    int dims = shape.dims;
    cell_of_row(shape, self, first, a);
    cell_of_row(shape, self, last, b);

    uint64_t top = top_difference(dims, a, b), free = top - 1;
    EACH_AXIS {
        a_end[axis] = a[axis] | free;
        b_start[axis] = b[axis] & ~free;
        free |= (a[axis] ^ b[axis]) & top;
    }
    double before = gap_to_cube(shape, self, key, a, a_end), after = gap_to_cube(shape, self, key, b_start, b);
    return MIN(before, after);
}

typedef struct array_kernels {
    znear_status (*nearest)(search *search, const knn_batch *batch);
} array_kernels;
