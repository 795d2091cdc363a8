#include "index/watch/watch.h"

#include "filter/source_copy.h"
#include "index/watch/first_answer.h"
#include "index/watch/queue.h"
#include "index/watch/watch_set.h"
#include "index/zones/zones.h"
#include "records/id_copy.h"

/* ---- Making one ---- */

static bool has_near_id(const znear_watch_query *query) {
    return query->near_id.numbers != NULL || query->near_id.texts != NULL;
}

static znear_status check_nearest(const znear_view *live, const znear_watch_query *query) {
    const space *space = view_space(live);
    if (query->k == 0 && !query->capped) return FAIL(ZNEAR_EINVAL, "a watch of the nearest needs k or `within`");
    if (query->k > ZNEAR_MAX_WATCHED_K)
        return FAIL(ZNEAR_ELIMIT, "a watch's k is at most %d; `within` alone has no limit", ZNEAR_MAX_WATCHED_K);
    if (query->capped) TRY(space_check_distance(space, query->within, "distance cap"));
    if (query->point != NULL) return space_check_point(space, query->point);
    return ids_check(view_schema(live), query->near_id, 1, 0);
}

static znear_status check_query(const znear_view *live, const znear_watch_query *query) {
    const znear_regions *region = &query->region;
    bool has_centre = query->point != NULL || has_near_id(query);
    if ((region->shape != ZNEAR_EVERYWHERE) + (query->zones != NULL) + (query->point != NULL) + has_near_id(query) > 1)
        return FAIL(ZNEAR_EINVAL, "a watch takes just one of a region, a zone set, a point and an id to follow");
    if (regions_count(region) != 1)
        return FAIL(ZNEAR_EINVAL, "a watch takes one region, not %zu; put them in a zone set", region->count);
    if (region->eps != 0) return FAIL(ZNEAR_EINVAL, "a watch is exact, and takes no eps");
    if (query->select.blocks || query->select.regions) return FAIL(ZNEAR_EINVAL, "events carry no blocks or regions");
    if (view_is_zone_set(live) && (has_centre || query->zones != NULL || region->shape != ZNEAR_EVERYWHERE))
        return FAIL(ZNEAR_EINVAL, "this is a zone set, which can only be watched whole; to watch the points in its "
                                  "zones, watch their index and name it as `zones`");
    if (!query->capped && query->within != 0)
        return FAIL(ZNEAR_EINVAL, "`within` is %g, but `capped` is not set", query->within);
    if (!has_centre && (query->k > 0 || query->capped))
        return FAIL(ZNEAR_EINVAL, "k and `within` need a point, or an id to follow");
    if (query->origin > ZNEAR_ORIGIN_REPORTED || (query->origin != ZNEAR_ORIGIN_STORED && !has_near_id(query)))
        return FAIL(ZNEAR_EINVAL, "`origin` must be a znear_origin, and needs an id to follow");
    TRY(regions_check(view_space(live), region));
    return has_centre ? check_nearest(live, query) : ZNEAR_OK;
}

static znear_status compile_filter(watch *self, const znear_view *live, const znear_filter *where) {
    filter_scope scope = view_scope(live);
    scope.texts_may_come = true;
    filter_destroy(&self->filter);
    self->filter_layout = live->store->layout;
    return filter_compile(&self->filter, &scope, where);
}

static znear_status keep_query(watch *self, const znear_view *live, const znear_watch_query *query) {
    const schema *schema = view_schema(live);
    TRY(selection_init(&self->format.selection, live, &query->select));
    TRY(compile_filter(self, live, &query->where));
    size_t source_bytes;
    self->where = filter_source_copy(&query->where, &source_bytes);
    if (self->where == NULL) return FAIL_MEMORY();
    self->bytes = sizeof *self + source_bytes + filter_bytes(&self->filter);
    if (!self->follows) return ZNEAR_OK;
    id_key origin = id_key_of(schema, query->near_id, 0);
    self->bytes += origin.text.size;
    return id_copy(&origin, &self->origin);
}

static watch_type type_of(const znear_watch_query *query) {
    if (query->origin == ZNEAR_ORIGIN_REPORTED) return WATCH_ORIGIN;
    if (query->zones != NULL) return WATCH_ZONES;
    return query->k > 0 ? WATCH_NEAREST : WATCH_REGION;
}

znear_status watch_new(const znear_view *live, const znear_watch_query *query, watch **out) {
    TRY(check_query(live, query));
    watch *self = znear_malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *self = (watch){
        .holders = 1,
        .type = type_of(query),
        .origin_given = query->origin == ZNEAR_ORIGIN_GIVEN,
        .outside = query->region.outside,
        .moves = query->moves,
        .follows = has_near_id(query),
        .k = query->k,
        .within = query->capped ? query->within : INFINITY,
        .format = {.dimension = view_schema(live)->dimension,
                   .all_fields = query->select.all_fields,
                   .first_field = field_list_hidden(live->fields),
                   .text_ids = view_schema(live)->text_ids,
                   .has_distances = type_of(query) != WATCH_ORIGIN && (query->k > 0 || query->capped),
                   .has_zones = query->zones != NULL},
    };
    STAILQ_INIT(&self->queue);
    znear_status status = keep_query(self, live, query);
    if (status == ZNEAR_OK)
        *out = self;
    else
        watch_release(self);
    return status;
}

znear_status znear_watch_check(const znear_view *view, const znear_watch_query *query) {
    watch *made;
    TRY(watch_new(view, query, &made));
    watch_release(made);
    return ZNEAR_OK;
}

/* Each side has let go of what was its own. */
void watch_release(watch *self) {
    if (atomic_fetch_sub(&self->holders, 1) != 1) return;
    id_copy_release(&(schema){.text_ids = self->format.text_ids}, self->origin);
    filter_destroy(&self->filter);
    znear_free(self->where);
    watch_set_release(self->set);
    watcher_release(self->watcher);
    znear_free(self);
}

/* ---- Its points ---- */

bool watch_matches(watch *self, const znear_view *live, point_ref point) {
    if (self->where->expression.size == 0) return true;
    if (UNLIKELY(self->filter_layout != live->store->layout) && compile_filter(self, live, self->where) != ZNEAR_OK)
        watch_end_for_memory(self);
    return !self->ended && filter_passes(&self->filter, point);
}

znear_status area_of_ball(const space *space, const double *centre, double radius, fence **out) {
    return fence_new(space, &(znear_regions){ZNEAR_BALL, 1, centre, &radius}, 0, NULL, out);
}

znear_status watch_encode(const watch *self, event_list *list, const znear_view *view, const fence *area, event added) {
    if (self->format.has_zones) added.zone = fence_id(area);
    if (self->format.has_distances) {
        const space *space = view_space(view);
        probe centre;
        space_probe(space, area_centre(area, space), &centre);
        added.distance = space_distance(space, &centre, ref_point(added.point, view_schema(view)->width));
    }
    return event_append(list, &self->format, view, added);
}

void part_free(part *self) {
    if (self == NULL) return;
    field_list_release(self->fields);
    znear_free(self->events.bytes.data);
    znear_free(self);
}
