/* Balls: the points within a distance of a centre, in the space's own metric. Under dot that is a halfspace. */
#include "geometry/shape.h"

static znear_status ball_check(const space *space, const znear_regions *regions, size_t which) {
    if (regions->centres == NULL || regions->radii == NULL)
        return FAIL(ZNEAR_EINVAL, "a ball needs a centre and a radius");
    TRY(space_check_distance(space, regions->radii[which], "radius"));
    return space_check_point(space, regions->centres + which * space->width);
}

static znear_status ball_init(region *ball, const space *space, const znear_regions *regions, size_t which) {
    double radius = regions->radii[which];
    space_probe(space, regions->centres + which * space->width, &ball->centre);
    ball->radius = radius;
    double margin = isfinite(radius) ? MIN(2 * regions->eps, 1) * radius : 0;
    ball->skip_beyond = space_outer_gap(space, radius - margin);
    ball->take_within = space_inner_gap(space, radius + margin);
    return ZNEAR_OK;
}

static slot_set ball_test_rows(const region *ball, const space *space, const double *rows, size_t stride, int count) {
    (void)stride; /* The kernel knows the layout of a page. */
    if (count == 1) return space_distance(space, &ball->centre, rows) <= ball->radius;
    double distances[PAGE_SLOTS];
    space->kernels->measure_rows(space, &ball->centre, rows, count, distances);
    slot_set inside = 0;
    for (int slot = 0; slot < count; slot++) inside |= (slot_set)(distances[slot] <= ball->radius) << slot;
    return inside;
}

static overlaps ball_judge_gaps(const region *ball, const double *near, const double *far, uint32_t sets) {
    overlaps found = {0};
    while (sets != 0) {
        int set = pop_bit(&sets);
        if (near[set] > ball->skip_beyond) continue;
        found.some |= 1U << set;
        found.all |= (uint32_t)(far[set] < ball->take_within) << set;
    }
    return found;
}

static void ball_map_arrays(znear_regions *regions, znear_array_mapper *map, void *context) {
    regions->centres = map(context, regions->centres, regions->count, true);
    regions->radii = map(context, regions->radii, regions->count, false);
}

/* ---- Kept: the radius, the centre, and on the globe a cap ---- */

typedef struct cap {
    double cos_latitude, sin_latitude; /* of the centre */
    double haversine;                  /* of the radius */
} cap;

static const double RADIAN = M_PI / 180;

static size_t kept_size(const space *space, const znear_regions *regions, size_t which) {
    (void)regions;
    (void)which;
    return (1 + space->width) * sizeof(double) + (space->metric == ZNEAR_GEO ? sizeof(cap) : 0);
}

static znear_status kept_init(void *kept, const space *space, const znear_regions *regions, size_t which,
                              extent *bounds) {
    double *radius = kept, *centre = radius + 1;
    *radius = regions->radii[which];
    copy_words(centre, regions->centres + which * space->width, space->width);
    *bounds = extent_of_ball(space, centre, *radius);
    if (space->metric != ZNEAR_GEO) return ZNEAR_OK;
    double root = sin(MIN(*radius / (2 * ZNEAR_EARTH_RADIUS), M_PI_2));
    *(cap *)(centre + 2) = (cap){sin((90 - fabs(centre[0])) * RADIAN), sin(centre[0] * RADIAN), root * root};
    return ZNEAR_OK;
}

/* Bounds the haversine with no trigonometry: sin²x lies between x²(1 - x²/3) and x², and the cosine of the place's
 * latitude is within half the square of the step from its tangent line at the centre. */
static overlap judge_place(const cap *cap, const double *centre, const double *place) {
    double half_longitude = fabs(place[1] - centre[1]) * 0.5;
    double north = (place[0] - centre[0]) * (RADIAN / 2), east = MIN(half_longitude, 180 - half_longitude) * RADIAN;
    double cosine = cap->cos_latitude - 2 * north * cap->sin_latitude, error = 2 * north * north + 1e-15;
    double weight = cap->cos_latitude * east * east;
    double most = north * north + weight * (cosine + error);
    double least = (north * north + weight * MAX(cosine - error, 0)) * (1 - (north * north + east * east) * (1.0 / 3));
    bool may_hold = least <= cap->haversine * (1 + 1e-9) + 1e-290;
    bool must_hold = most < cap->haversine * (1 - 1e-9) - 1e-290;
    return (overlap)(may_hold + must_hold);
}

static bool kept_holds(const void *kept, const space *space, const double *row) {
    const double *radius = kept, *centre = radius + 1;
    overlap quick = space->metric == ZNEAR_GEO ? judge_place((const cap *)(centre + 2), centre, row) : OVERLAP_PART;
    if (quick != OVERLAP_PART) return quick == OVERLAP_ALL;
    probe from;
    space_probe(space, centre, &from);
    return space_distance(space, &from, row) <= *radius;
}

static void kept_source(const void *kept, const space *space, znear_regions *regions) {
    (void)space;
    regions->radii = kept;
    regions->centres = regions->radii + 1;
}

const region_shape ball_shape = {
    .check = ball_check,
    .init = ball_init,
    .test_rows = ball_test_rows,
    .judge_gaps = ball_judge_gaps,
    .map_arrays = ball_map_arrays,
    .kept = {.size = kept_size, .init = kept_init, .holds = kept_holds, .source = kept_source},
};
