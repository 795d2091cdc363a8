#include "geometry/region.h"

static slot_set test_everywhere(const region *region, const space *space, const double *rows, size_t stride,
                                int count) {
    (void)region;
    (void)space;
    (void)rows;
    (void)stride;
    return low_bits(count);
}

static overlap judge_everywhere(const region *region, const space *space, const double *low, const double *high) {
    (void)region;
    (void)space;
    (void)low;
    (void)high;
    return OVERLAP_ALL;
}

static size_t kept_size(const space *space, const znear_regions *regions, size_t which) {
    (void)space;
    (void)regions;
    (void)which;
    return 0;
}

static znear_status kept_init(void *kept, const space *space, const znear_regions *regions, size_t which,
                              extent *bounds) {
    (void)kept;
    (void)space;
    (void)regions;
    (void)which;
    *bounds = extent_of_everything();
    return ZNEAR_OK;
}

static bool kept_holds(const void *kept, const space *space, const double *row) {
    (void)kept;
    (void)space;
    (void)row;
    return true;
}

/* It has no numbers, and so nothing to check, prepare or map. */
static const region_shape everywhere_shape = {
    .test_rows = test_everywhere,
    .judge_box = judge_everywhere,
    .kept = {.size = kept_size, .init = kept_init, .holds = kept_holds},
};

const region_shape *const region_shapes[] = {
    [ZNEAR_EVERYWHERE] = &everywhere_shape,
    [ZNEAR_BALL] = &ball_shape,
    [ZNEAR_BOX] = &box_shape,
    [ZNEAR_POLYGON] = &polygon_shape,
};

static bool is_shape(znear_shape shape) {
    return (size_t)shape < COUNT_OF(region_shapes);
}

znear_status regions_check(const space *space, const znear_regions *regions) {
    TRY(space_check_eps(space, regions->eps));
    if (regions->shape == ZNEAR_EVERYWHERE)
        return regions->outside ? FAIL(ZNEAR_EINVAL, "`outside` needs a ball, a box or a polygon") : ZNEAR_OK;
    if (!is_shape(regions->shape)) return FAIL(ZNEAR_EINVAL, "there is no shape %d", (int)regions->shape);
    for (size_t which = 0; which < regions->count; which++) {
        znear_status status = region_shapes[regions->shape]->check(space, regions, which);
        if (status == ZNEAR_OK) continue;
        if (regions->count > 1) locate_error("region", which);
        return status;
    }
    return ZNEAR_OK;
}

znear_status region_init(region *region, const space *space, const znear_regions *regions, size_t which) {
    assert(is_shape(regions->shape) && which < regions_count(regions));
    region->shape = regions->shape;
    region->outside = regions->outside;
    const region_shape *shape = shape_of(region);
    assert((shape->judge_box != NULL) != (shape->judge_gaps != NULL));
    znear_status status = shape->init != NULL ? shape->init(region, space, regions, which) : ZNEAR_OK;
    if (status != ZNEAR_OK) region->shape = ZNEAR_EVERYWHERE;
    return status;
}

void region_release(region *region) {
    if (shape_of(region)->release != NULL) shape_of(region)->release(region);
    region->shape = ZNEAR_EVERYWHERE;
}

size_t region_bytes(const region *region) {
    return shape_of(region)->bytes != NULL ? shape_of(region)->bytes(region) : 0;
}

void znear_regions_map(znear_regions *regions, znear_array_mapper *map, void *context) {
    if (is_shape(regions->shape) && region_shapes[regions->shape]->map_arrays != NULL)
        region_shapes[regions->shape]->map_arrays(regions, map, context);
}
