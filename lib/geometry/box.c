/* Boxes: an interval on each axis. On the globe, the interval of longitudes may cross 180°. */
#include "geometry/shape.h"

static znear_status box_check(const space *space, const znear_regions *regions, size_t which) {
    if (regions->lows == NULL || regions->highs == NULL) return FAIL(ZNEAR_EINVAL, "a box needs two corners");
    const double *low = regions->lows + which * space->width, *high = regions->highs + which * space->width;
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

static znear_status box_init(region *box, const space *space, const znear_regions *regions, size_t which) {
    box->low = regions->lows + which * space->width;
    box->high = regions->highs + which * space->width;
    box->margin = box_margin(box, space->width, regions->eps);
    if (space->metric == ZNEAR_GEO) init_geo_box(box);
    return ZNEAR_OK;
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

static overlap box_judge_box(const region *box, const space *space, const double *key_low, const double *key_high) {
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
static bool geo_box_holds(const double *low, const double *high, double latitude, double longitude) {
    double west = low[1], east = high[1];
    if (latitude < low[0] || latitude > high[0]) return false;
    if (fabs(latitude) == 90) return true;
    if (fabs(longitude) == 180) return west > east || west == -180 || east == 180;
    return west <= east ? longitude >= west && longitude <= east : longitude >= west || longitude <= east;
}

/* The corners are rounded if the points were, so a point that was put on an edge is still on it. */
static bool vector_box_holds(const double *low, const double *high, const space *space, const double *point) {
    for (int axis = 0; axis < space->width; axis++) {
        double x = stored_coordinate(space->single, point, axis);
        if (x < space_round(space, low[axis]) || x > space_round(space, high[axis])) return false;
    }
    return true;
}

INLINE bool holds_point(const double *low, const double *high, const space *space, const double *point) {
    if (space->is_vectors) return vector_box_holds(low, high, space, point);
    if (space->metric == ZNEAR_GEO) return geo_box_holds(low, high, point[0], point[1]);
    bool holds = true;
    for (int axis = 0; axis < space->dims; axis++) holds &= (point[axis] >= low[axis]) & (point[axis] <= high[axis]);
    return holds;
}

static slot_set box_test_rows(const region *box, const space *space, const double *rows, size_t stride, int count) {
    slot_set inside = 0;
    for (int slot = 0; slot < count; slot++)
        inside |= (slot_set)holds_point(box->low, box->high, space, rows + slot * stride) << slot;
    return inside;
}

static void box_map_arrays(znear_regions *regions, znear_array_mapper *map, void *context) {
    regions->lows = map(context, regions->lows, regions->count, true);
    regions->highs = map(context, regions->highs, regions->count, true);
}

/* ---- Kept: the two corners ---- */

static size_t kept_size(const space *space, const znear_regions *regions, size_t which) {
    (void)regions;
    (void)which;
    return 2 * sizeof(double) * space->width;
}

static znear_status kept_init(void *kept, const space *space, const znear_regions *regions, size_t which,
                              extent *bounds) {
    double *low = kept, *high = low + space->width;
    copy_words(low, regions->lows + which * space->width, space->width);
    copy_words(high, regions->highs + which * space->width, space->width);
    *bounds = extent_of_box(space, low, high);
    return ZNEAR_OK;
}

static bool kept_holds(const void *kept, const space *space, const double *row) {
    const double *low = kept;
    return holds_point(low, low + space->width, space, row);
}

static void kept_source(const void *kept, const space *space, znear_regions *regions) {
    regions->lows = kept;
    regions->highs = regions->lows + space->width;
}

const region_shape box_shape = {
    .check = box_check,
    .init = box_init,
    .test_rows = box_test_rows,
    .judge_box = box_judge_box,
    .map_arrays = box_map_arrays,
    .kept = {.size = kept_size, .init = kept_init, .holds = kept_holds, .source = kept_source},
};
