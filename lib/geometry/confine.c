#include "geometry/confine.h"

#include "records/schema.h"

znear_status confine_check(const space *space, const znear_regions *regions) {
    if (regions_count(regions) != 1)
        return FAIL(ZNEAR_EINVAL, "a search by distance takes one region, not %zu", regions->count);
    if (regions->eps != 0) return FAIL(ZNEAR_EINVAL, "the region of a search by distance is exact, and takes no eps");
    return regions_check(space, regions);
}

znear_status confine_init(confine *self, const space *space, const znear_regions *regions) {
    TRY(confine_check(space, regions));
    self->space = space;
    return region_init(&self->region, space, regions, 0);
}

slot_set confine_slots(const confine *self, const page *page, slot_set slots) {
    enum { FEW = 4 };

    int width = point_width(self->space->width, self->space->single);
    if (!self->space->is_vectors && __builtin_popcount(slots) > FEW) {
        int count = PAGE_SLOTS - __builtin_clz(slots);
        return slots & region_takes(&self->region, self->space, page_point(page, width, 0), width + 1, count);
    }
    slot_set taken = 0;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        taken |= (region_takes(&self->region, self->space, page_point(page, width, slot), 0, 1) & 1) << slot;
    }
    return taken;
}

/* The points are laid out as the rows of a page, which a shape tests together. */
bool confine_takes_all(const confine *self, const point_ref *points, size_t count) {
    assert(!self->space->is_vectors);
    int width = self->space->width;
    size_t stride = (size_t)width + 1;
    double rows[PAGE_SLOTS * (MAX_DIMS + 1)];
    for (size_t first = 0; first < count; first += PAGE_SLOTS) {
        int some = (int)MIN(count - first, PAGE_SLOTS);
        for (int i = 0; i < some; i++) copy_words(rows + i * stride, ref_point(points[first + i], width), width + 1);
        if ((~region_takes(&self->region, self->space, rows, stride, some) & low_bits(some)) != 0) return false;
    }
    return true;
}

overlap confine_judge_box(const confine *self, const double *low, const double *high) {
    const region *region = &self->region;
    overlap found;
    if (shape_of(region)->judge_box != NULL) {
        found = shape_of(region)->judge_box(region, self->space, low, high);
    } else {
        double near = space_box_gap(self->space, region->centre.key, low, high);
        double far = space_box_far_gap(self->space, region->centre.key, low, high);
        found = region_judge_gaps(region, near, far);
    }
    return region->outside ? OVERLAP_ALL - found : found;
}
