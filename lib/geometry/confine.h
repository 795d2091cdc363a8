/* A confine: the one region in which all the matches of a search by distance must lie.
 *
 * It is a part of the search's filter, so every kind obeys it. Those with boxes also judge whole blocks by it. */
#pragma once

#include "geometry/region.h"
#include "records/page.h"

typedef struct confine {
    const space *space;
    region region;
} confine;

/* Whether the regions of a query ask for anything, right or wrong. */
INLINE bool regions_confine(const znear_regions *regions) {
    return regions->shape != ZNEAR_EVERYWHERE || regions->outside;
}

znear_status confine_check(const space *space, const znear_regions *regions);

/* Checks the regions, and borrows their arrays. On success, call region_release() afterwards. */
znear_status confine_init(confine *self, const space *space, const znear_regions *regions);

/* A region that allocates refines itself as it is asked, and so takes one thread at a time. */
INLINE bool confine_can_be_shared(const confine *self) {
    return shape_of(&self->region)->release == NULL;
}

/* Which of `slots` it takes. */
slot_set confine_slots(const confine *self, const page *page, slot_set slots);

/* Whether it takes every one of the points, which are not vectors. */
bool confine_takes_all(const confine *self, const point_ref *points, size_t count);

/* How much of a box of keys it takes. The sides may be infinite. */
overlap confine_judge_box(const confine *self, const double *low, const double *high);
