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

const region_shape ball_shape = {
    .check = ball_check,
    .init = ball_init,
    .test_rows = ball_test_rows,
    .judge_gaps = ball_judge_gaps,
    .map_arrays = ball_map_arrays,
};
