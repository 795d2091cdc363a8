/* Regions: what a range search tests points and blocks against.
 *
 * Each shape is a row of region_shapes[], with its functions in a file of its own. No other code of the engine, or of a
 * host's log, knows one shape from another. Searches call a row once for a whole page of points. */
#pragma once

#include "geometry/shape.h"

extern const region_shape *const region_shapes[]; /* by znear_shape */

INLINE const region_shape *shape_of(const region *region) {
    return region_shapes[region->shape];
}

INLINE size_t regions_count(const znear_regions *regions) {
    return regions->shape == ZNEAR_EVERYWHERE ? 1 : regions->count;
}

znear_status regions_check(const space *space, const znear_regions *regions);

/* Prepares one of the checked `regions`, whose arrays it borrows. A prepared region takes one thread at a time. */
znear_status region_init(region *region, const space *space, const znear_regions *regions, size_t which);

/* Follows region_init(), once no cursor uses the region. Leaves the region that holds everything, as a failed
 * region_init() does. */
void region_release(region *region);

/* What it has allocated. */
size_t region_bytes(const region *region);

/* Which of `count` points a search takes, with `outside` applied. Higher bits mean nothing. */
INLINE slot_set region_takes(const region *region, const space *space, const double *rows, size_t stride, int count) {
    slot_set inside = shape_of(region)->test_rows(region, space, rows, stride, count);
    return region->outside ? ~inside : inside;
}

/* Of a shape that is judged by gaps: one set of points, without `outside` applied. */
INLINE overlap region_judge_gaps(const region *region, double near, double far) {
    overlaps judged = shape_of(region)->judge_gaps(region, &near, &far, 1);
    return judged.some == 0 ? OVERLAP_NONE : judged.all != 0 ? OVERLAP_ALL : OVERLAP_PART;
}
