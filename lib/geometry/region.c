#include "geometry/region.h"

static znear_status check_box(const space *space, const double *low, const double *high) {
    if (space->metric == ZNEAR_GEO) {
        TRY(space_check_point(space, low));
        TRY(space_check_point(space, high));
        if (low[0] > high[0]) return FAIL(ZNEAR_EINVAL, "south %.15g lies north of north %.15g", low[0], high[0]);
        return ZNEAR_OK;
    }
    for (int axis = 0; axis < space->width; axis++) /* A side may be infinite. */
        if (!(low[axis] <= high[axis]))
            return FAIL(ZNEAR_EINVAL, "on axis %d, %.15g to %.15g is not an interval", axis, low[axis], high[axis]);
    return ZNEAR_OK;
}

static znear_status check_region(const space *space, const znear_regions *regions, size_t which) {
    size_t at = which * space->width;
    if (regions->shape == ZNEAR_BOX) {
        if (regions->lows == NULL || regions->highs == NULL) return FAIL(ZNEAR_EINVAL, "a box needs two corners");
        return check_box(space, regions->lows + at, regions->highs + at);
    }
    if (regions->centres == NULL || regions->radii == NULL)
        return FAIL(ZNEAR_EINVAL, "a ball needs a centre and a radius");
    double radius = regions->radii[which];
    if (!(radius >= 0)) return FAIL(ZNEAR_EINVAL, "the radius must be 0 or more, not %g", radius);
    return space_check_point(space, regions->centres + at);
}

znear_status regions_check(const space *space, const znear_regions *regions) {
    if (!(regions->eps >= 0 && isfinite(regions->eps)))
        return FAIL(ZNEAR_EINVAL, "eps must be a finite number from 0 up, not %g", regions->eps);
    if (regions->shape == ZNEAR_EVERYWHERE)
        return regions->outside ? FAIL(ZNEAR_EINVAL, "`outside` needs a ball or a box") : ZNEAR_OK;
    if (regions->shape != ZNEAR_BALL && regions->shape != ZNEAR_BOX)
        return FAIL(ZNEAR_EINVAL, "there is no shape %d", (int)regions->shape);
    for (size_t which = 0; which < regions->count; which++) {
        if (check_region(space, regions, which) == ZNEAR_OK) continue;
        if (regions->count > 1) locate_error("region", which);
        return ZNEAR_EINVAL;
    }
    return ZNEAR_OK;
}

static void init_ball(region *ball, const space *space, const double *centre, double radius, double eps) {
    space_probe(space, centre, &ball->centre);
    ball->radius = radius;
    double margin = isfinite(radius) ? MIN(2 * eps, 1) * radius : 0;
    ball->skip_beyond = space_outer_gap(space, radius - margin);
    ball->take_within = space_inner_gap(space, radius + margin);
}

/* Geo boxes are always exact, which any eps allows. */
static void init_geo_box(region *box) {
    const double radian = M_PI / 180;
    double west = box->low[1], east = box->high[1];
    box->z_low = sin(box->low[0] * radian);
    box->z_high = sin(box->high[0] * radian);
    box->west_normal[0] = -sin(west * radian);
    box->west_normal[1] = cos(west * radian);
    box->east_normal[0] = sin(east * radian);
    box->east_normal[1] = -cos(east * radian);
    box->wide = (west <= east ? east - west : east - west + 360) > 180;
}

/* The longest side is at most the diameter in any norm, and moving this far on every axis at once is at most eps
 * times that. */
static double box_margin(const region *box, int width, double eps) {
    double longest = 0;
    for (int axis = 0; axis < width; axis++) longest = MAX(longest, box->high[axis] - box->low[axis]);
    return isfinite(longest) ? eps * longest / width : 0;
}

void region_init(region *region, const space *space, const znear_regions *regions, size_t which) {
    size_t at = which * space->width;
    region->shape = regions->shape;
    region->outside = regions->outside;
    if (regions->shape == ZNEAR_BALL) {
        init_ball(region, space, regions->centres + at, regions->radii[which], regions->eps);
    } else if (regions->shape == ZNEAR_BOX) {
        region->low = regions->lows + at;
        region->high = regions->highs + at;
        region->margin = box_margin(region, space->width, regions->eps);
        if (space->metric == ZNEAR_GEO) init_geo_box(region);
    }
}

static overlap half_space_overlap(const double *normal, const double *low, const double *high, double fuzz) {
    double least = 0, most = 0;
    for (int axis = 0; axis < 2; axis++) {
        double a = normal[axis] * low[axis], b = normal[axis] * high[axis];
        least += MIN(a, b);
        most += MAX(a, b);
    }
    return most < -fuzz ? OVERLAP_NONE : least > fuzz ? OVERLAP_ALL : OVERLAP_PART;
}

static overlap geo_box_overlap(const region *box, double fuzz, const double *low, const double *high) {
    if (high[2] < box->z_low - fuzz || low[2] > box->z_high + fuzz) return OVERLAP_NONE;
    overlap slab = low[2] > box->z_low + fuzz && high[2] < box->z_high - fuzz ? OVERLAP_ALL : OVERLAP_PART;
    overlap west = half_space_overlap(box->west_normal, low, high, fuzz);
    overlap east = half_space_overlap(box->east_normal, low, high, fuzz);
    overlap wedge = box->wide ? MAX(west, east) : MIN(west, east);
    return MIN(slab, wedge);
}

overlap region_box_overlap(const region *box, const space *space, const double *key_low, const double *key_high) {
    if (space->metric == ZNEAR_GEO) return geo_box_overlap(box, space->fuzz, key_low, key_high);
    if (space->metric == ZNEAR_COSINE) return OVERLAP_PART; /* Directions say nothing about lengths. */
    overlap found = OVERLAP_ALL;
    for (int axis = 0; axis < space->dims; axis++) {
        if (key_high[axis] < box->low[axis] + box->margin || key_low[axis] > box->high[axis] - box->margin)
            return OVERLAP_NONE;
        if (key_low[axis] < box->low[axis] - box->margin || key_high[axis] > box->high[axis] + box->margin)
            found = OVERLAP_PART;
    }
    return found;
}

/* A pole has every longitude, and 180 and -180 are one meridian. */
static bool geo_box_holds(const region *box, double latitude, double longitude) {
    double west = box->low[1], east = box->high[1];
    if (latitude < box->low[0] || latitude > box->high[0]) return false;
    if (fabs(latitude) == 90) return true;
    if (fabs(longitude) == 180) return west > east || west == -180 || east == 180;
    return west <= east ? longitude >= west && longitude <= east : longitude >= west || longitude <= east;
}

/* The corners are rounded as the points were, so a point that was put on an edge is still on it. */
static bool single_box_holds(const region *box, int width, const single *point) {
    for (int axis = 0; axis < width; axis++)
        if (point[axis] < (float)box->low[axis] || point[axis] > (float)box->high[axis]) return false;
    return true;
}

bool region_box_holds(const region *box, const space *space, const double *point) {
    if (space->single) return single_box_holds(box, space->width, (const single *)point);
    if (space->metric == ZNEAR_GEO) return geo_box_holds(box, point[0], point[1]);
    bool holds = true;
    for (int axis = 0; axis < space->dims; axis++)
        holds &= (point[axis] >= box->low[axis]) & (point[axis] <= box->high[axis]);
    return holds;
}
