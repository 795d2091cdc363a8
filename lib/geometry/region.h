/* One ball or box, as a test on points and on boxes of keys. */
#pragma once

#include "kernels/kernels.h"

typedef enum overlap { OVERLAP_NONE, OVERLAP_PART, OVERLAP_ALL } overlap;

typedef struct region {
    znear_shape shape;
    bool outside;

    /* A ball. With eps, skip_beyond shrinks and take_within grows. */
    probe centre;
    double radius;
    double skip_beyond, take_within; /* gaps from the centre */

    /* A box. With eps, margin is positive. */
    const double *low, *high;
    double margin;

    /* A geo box among unit vectors: a slab in z, and a wedge between two planes through the poles. */
    double z_low, z_high;
    double west_normal[2], east_normal[2];
    bool wide; /* over 180°, so the union of the half-spaces and not their intersection */
} region;

INLINE size_t regions_count(const znear_regions *regions) {
    return regions->shape == ZNEAR_EVERYWHERE ? 1 : regions->count;
}

znear_status regions_check(const space *space, const znear_regions *regions);

/* Prepares one of the checked `regions`, whose arrays it borrows. */
void region_init(region *region, const space *space, const znear_regions *regions, size_t which);

/* These ignore `outside`. */

INLINE overlap region_ball_overlap(const region *ball, double near_gap, double far_gap) {
    return near_gap > ball->skip_beyond ? OVERLAP_NONE : far_gap < ball->take_within ? OVERLAP_ALL : OVERLAP_PART;
}

overlap region_box_overlap(const region *box, const space *space, const double *key_low, const double *key_high);

/* `point` is as it lies in a page. */
bool region_box_holds(const region *box, const space *space, const double *point);
