/* The area of a watch, and the events that follow when it changes. */
#include "index/read/search.h"
#include "index/watch/queue.h"
#include "index/watch/watch_set.h"

void watch_stage(watch *self, const fence *area, event staged) {
    if (self->ended) return;
    size_t size = self->staged.size;
    watch_touch(self);
    if (watch_encode(self, &self->staged, watched_view(self->set), area, staged) == ZNEAR_OK)
        queue_count_staged(self, size);
    else
        watch_end_for_memory(self);
}

static extent extent_in_grid(const watch *self, const fence *area) {
    return self->outside ? extent_of_everything() : fence_extent(area);
}

void watch_replace_area(watch *self, fence *area) {
    extent_grid *grid = self->set->areas;
    bool is_in_grid = watch_is_found_by_place(self);
    if (is_in_grid && self->area != NULL) extent_grid_remove(grid, extent_in_grid(self, self->area), self);
    fence_release(self->area);
    self->area = area;
    if (!is_in_grid || area == NULL || extent_grid_add(grid, extent_in_grid(self, area), self) == ZNEAR_OK) return;
    fence_release(area);
    self->area = NULL;
    watch_end_for_memory(self);
}

/* ---- The points that are in one area and not in another ---- */

typedef struct area_difference {
    watch *watch;
    const fence *other;    /* may be NULL */
    const fence *reported; /* as for watch_encode() */
    event event;
} area_difference;

static znear_status stage_unless_in_other(void *context, point_ref point, cell id) {
    (void)id;
    area_difference *self = context;
    const znear_view *live = watched_view(self->watch->set);
    const schema *schema = view_schema(live);
    if (watch_leaves_out(self->watch, schema, point)) return ZNEAR_OK;
    if (self->other != NULL && fence_holds(self->other, view_space(live), ref_point(point, schema->width)))
        return ZNEAR_OK;
    self->event.point = point;
    watch_stage(self->watch, self->reported, self->event);
    return self->watch->ended ? ZNEAR_ESTOPPED : ZNEAR_OK;
}

static znear_status stage_difference(search *search, const fence *area, area_difference *wanted) {
    if (area == NULL) return ZNEAR_OK;
    region region;
    fence_region(area, &search->context->space, &region);
    return search_visit(search, &region, (match_visitor){stage_unless_in_other, wanted});
}

void watch_stage_area_change(watch *self, const fence *from, const fence *to, znear_cause cause) {
    if (self->ended) return;
    const fence *reported = to != NULL ? to : from;
    search search;
    znear_status status = search_begin(&search, watched_view(self->set), self->where, self->set->time);
    if (status == ZNEAR_OK) status = search_try_ids(&search, watched_view(self->set), 2);
    if (status == ZNEAR_OK)
        status = stage_difference(&search, from, &(area_difference){self, to, reported, {ZNEAR_EXIT, cause}});
    if (status == ZNEAR_OK)
        status = stage_difference(&search, to, &(area_difference){self, from, reported, {ZNEAR_ENTER}});
    search_end(&search);
    if (status != ZNEAR_OK) watch_end_for_memory(self);
}

/* ---- Following a point ---- */

bool watch_find_origin(const watch *self, double *centre) {
    const znear_view *live = watched_view(self->set);
    const schema *schema = view_schema(live);
    id_key id = id_key_of_stored(schema, &self->origin);
    point_ref origin = view_find(live, &id);
    if (origin == NULL || point_has_expired(live, origin, self->set->time)) return false;
    point_unpack(schema, ref_point(origin, schema->width), centre);
    return true;
}

void watch_stage_origin(watch *self) {
    const znear_view *live = watched_view(self->set);
    id_key id = id_key_of_stored(view_schema(live), &self->origin);
    double centre[MAX_WIDTH];
    if (watch_find_origin(self, centre)) watch_stage(self, NULL, (event){ZNEAR_MOVE, .point = view_find(live, &id)});
}

void watch_move_ball(watch *self, const double *centre) {
    const space *space = view_space(watched_view(self->set));
    fence *ball = NULL;
    if (centre != NULL) {
        size_t bytes = space->width * sizeof *centre;
        if (self->area != NULL && memcmp(centre, area_centre(self->area, space), bytes) == 0) return;
        if (area_of_ball(space, centre, self->within, &ball) != ZNEAR_OK) return watch_end_for_memory(self);
    }
    watch_touch(self);
    watch_stage_area_change(self, self->area, ball, ZNEAR_DISPLACED);
    watch_replace_area(self, ball);
}

void watch_follow_origin(watch *self) {
    double centre[MAX_WIDTH];
    watch_move_ball(self, watch_find_origin(self, centre) ? centre : NULL);
}
