#include "kinds/search/listed.h"

#include "kinds/search/best.h"
#include "kinds/search/enumerator.h"
#include "kinds/search/sweep.h"

listed *listed_new(size_t most) {
    listed *made = znear_malloc(sizeof *made + most * sizeof(point_ref));
    if (made != NULL) made->count = 0;
    return made;
}

static int compare_refs(const void *a, const void *b) {
    uintptr_t x = (uintptr_t) * (const point_ref *)a, y = (uintptr_t) * (const point_ref *)b;
    return (x > y) - (x < y);
}

void listed_sift(listed *points, const filter *filter, bool may_repeat) {
    point_ref *refs = points->refs;
    if (may_repeat) qsort(refs, points->count, sizeof *refs, compare_refs); // NOLINT(bugprone-sizeof-expression)
    size_t kept = 0;
    for (size_t i = 0; i < points->count; i++)
        if ((kept == 0 || refs[i] != refs[kept - 1]) && filter_passes(filter, refs[i])) refs[kept++] = refs[i];
    points->count = kept;
}

static znear_status listed_nearest(search *search, const asking *asked) {
    const ground *ground = search->ground;
    hit *room = znear_malloc((size_t)asked->k * sizeof *room);
    znear_status status = room != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (size_t query = 0; query < asked->count && status == ZNEAR_OK; query++) {
        probe from;
        space_probe(&ground->space, asked->points + query * ground->space.width, &from);
        best best = best_begin(&ground->schema, asked->reach, room, (size_t)asked->k);
        best_measure(&best, search, &from, search->listed->refs, search->listed->count);
        best_answer(&best, asked, query);
        if (search_should_stop(search, 1 + (uint32_t)(search->listed->count / 8))) status = FAIL_STOPPED();
    }
    znear_free(room);
    return status;
}

static znear_status listed_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    enumerator *self = enumerator_new(sizeof *self, search, reach, NULL);
    if (self == NULL) return FAIL_MEMORY();
    znear_status status = enumerator_start(self, point);
    if (status == ZNEAR_OK) status = enumerator_pool_points(self, search->listed->refs, search->listed->count);
    return enumerator_hand_over(self, status, out);
}

typedef struct listed_sweep {
    sweep sweep;
    size_t left;
    point_ref refs[];
} listed_sweep;

static znear_status advance(sweep *sweep, tally *tally) {
    (void)tally;
    listed_sweep *self = (listed_sweep *)sweep;
    for (sweep->slots = 0; sweep->slots == 0 && self->left > 0;) {
        point_ref ref = self->refs[--self->left];
        if (sweep_skips(sweep, 1)) continue;
        sweep->skipping = sweep->search->thinning;
        sweep->page = ref_page(ref);
        sweep->slots = 1U << ref_slot(ref);
    }
    return ZNEAR_OK;
}

static bool region_takes(const region *region, const space *space, const double *point) {
    if (region->shape == ZNEAR_EVERYWHERE) return true;
    bool holds = region->shape == ZNEAR_BALL ? space_distance(space, &region->centre, point) <= region->radius
                                             : region_box_holds(region, space, point);
    return holds != region->outside;
}

static znear_status listed_open_range(search *search, const region *region, cursor **out) {
    const ground *ground = search->ground;
    const listed *points = search->listed;
    listed_sweep *self = sweep_new(sizeof *self + points->count * sizeof(point_ref), search, &ground->space,
                                   &ground->schema, region, advance);
    if (self == NULL) return FAIL_MEMORY();
    self->left = 0;
    for (size_t i = 0; i < points->count; i++)
        if (region_takes(region, &ground->space, ref_point(points->refs[i], ground->schema.width)))
            self->refs[self->left++] = points->refs[i];
    search->points_examined += points->count;
    search->work_since_asking += (uint32_t)(points->count / 8);
    *out = &self->sweep.cursor;
    return ZNEAR_OK;
}

const reader listed_reader = {listed_nearest, listed_open_nearest, listed_open_range};
