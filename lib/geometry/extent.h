/* Extents: rough bounds of regions, in the plane of a space's first two coordinates.
 *
 * Points and bounds are both rounded to the nearest float, which keeps their order. A geo extent that would cross the
 * 180th meridian, or touch it or a pole, has every longitude. */
#pragma once

#include "space/space.h"

typedef struct plane_point {
    float at[2];
} plane_point;

/* Closed. The sides may be infinite. */
typedef struct extent {
    float low[2], high[2];
} extent;

/* Of a point as callers give it or, if `is_single`, as a page of floats has it. */
INLINE plane_point plane_point_of(const space *space, bool is_single, const double *point) {
    float second = space->width > 1 ? (float)stored_coordinate(is_single, point, 1) : 0;
    return (plane_point){{(float)stored_coordinate(is_single, point, 0), second}};
}

INLINE bool extent_holds(const extent *bounds, plane_point point) {
    return (point.at[0] >= bounds->low[0]) & (point.at[0] <= bounds->high[0]) & (point.at[1] >= bounds->low[1]) &
           (point.at[1] <= bounds->high[1]);
}

INLINE extent extent_of_everything(void) {
    return (extent){{-INFINITY, -INFINITY}, {INFINITY, INFINITY}};
}

/* Holds every point that is reported at most `radius` from `centre`. The radius may be infinite. */
extent extent_of_ball(const space *space, const double *centre, double radius);

/* Holds every point of a box. A geo box may cross 180°. */
extent extent_of_box(const space *space, const double *low, const double *high);
