#include "index/zones/write.h"

/* ---- Checks and costs ---- */

static znear_status validate_regions(const space *space, const znear_regions *regions, size_t count) {
    if (regions->shape == ZNEAR_EVERYWHERE || regions->outside || regions->eps != 0)
        return FAIL(ZNEAR_EINVAL, "a zone is a ball, a box or a polygon, with no `outside` or eps");
    if (regions->count != count)
        return FAIL(ZNEAR_EINVAL, "each zone needs one region, but %zu have %zu", count, regions->count);
    return regions_check(space, regions);
}

znear_status zones_validate(const space *space, const znear_change *change, size_t first) {
    if (change->points != NULL) return FAIL(ZNEAR_EINVAL, "this is a zone set, whose rows have regions and not points");
    if (!change_has_regions(change)) {
        bool needs_regions = znear_action_inserts(change->action) && change->count > 0;
        return needs_regions ? FAIL(ZNEAR_EINVAL, "a put or an upsert of zones needs a region for each row") : ZNEAR_OK;
    }
    if (znear_action_deletes(change->action))
        return FAIL(ZNEAR_EINVAL, "this is a zone set, whose zones are deleted by id or by filter, and not by region");
    if (change->row_regions == NULL) return validate_regions(space, &change->regions, change->count);
    if (change->regions.shape != ZNEAR_EVERYWHERE) return FAIL(ZNEAR_EINVAL, "give regions or row_regions, not both");
    for (size_t row = 0; row < change->count; row++) {
        znear_status status = validate_regions(space, &change->row_regions[row], 1);
        if (status == ZNEAR_OK) continue;
        locate_error("row", first + row);
        return status;
    }
    return ZNEAR_OK;
}

static size_t vertex_count(const znear_regions *regions) {
    return regions->shape == ZNEAR_POLYGON ? regions->polygons.vertex_count : 0;
}

void zones_add_cost(const znear_batch *batch, znear_cost *cost) {
    enum { WORK_PER_ZONE = 3, BYTES_PER_ZONE = 2048, BYTES_PER_VERTEX = 256 };

    size_t zones = 0, vertices = 0;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        if (!change_has_regions(change)) continue;
        zones += change->count;
        vertices += vertex_count(&change->regions);
        for (size_t row = 0; change->row_regions != NULL && row < change->count; row++)
            vertices += vertex_count(&change->row_regions[row]);
    }
    cost->work += WORK_PER_ZONE * zones + vertices;
    if (zones > 0) cost->row_bytes += BYTES_PER_ZONE + BYTES_PER_VERTEX * vertices / zones;
}

/* ---- A zone's point ---- */

static double clamp(double value, double low, double high) {
    return fmin(fmax(value, low), high);
}

static void box_middle(const space *space, const double *low, const double *high, double *point) {
    const double most = ZNEAR_MAX_COORDINATE;
    for (int axis = 0; axis < space->width; axis++)
        point[axis] = (clamp(low[axis], -most, most) + clamp(high[axis], -most, most)) / 2;
    if (space->metric == ZNEAR_GEO && low[1] > high[1]) point[1] += point[1] > 0 ? -180 : 180;
}

/* The centre of a ball, the middle of a box, or the first vertex of a polygon. */
static void choose_point(const space *space, const znear_regions *region, double *point) {
    if (region->shape == ZNEAR_BOX) return box_middle(space, region->lows, region->highs, point);
    copy_words(point, region->shape == ZNEAR_BALL ? region->centres : region->polygons.vertices, space->width);
    if (space->metric != ZNEAR_GEO) return;
    point[0] = clamp(point[0], -90, 90); /* A vertex may overshoot the globe. */
    point[1] = clamp(point[1], -180, 180);
}

/* ---- Rows ---- */

static znear_status reserve(store *store, arena_cost cost) {
    cost.fixed += pool_cost(sizeof(attachment));
    TRY(store->writer->reserve(store->impl, cost));
    return zone_grid_reserve(store);
}

/* Takes over a hold on the fence. */
static value attach(store *store, fence *fence) {
    const attachment *made = cow_attach(&store->context.arena, fence, fence_bytes(fence));
    return (value){(cell)(uintptr_t)made, ZONE_COLUMN, ZNEAR_INT};
}

static void retire(znear_view *view, point_ref zone) {
    attachment *old = zone_attachment(view, zone);
    zone_grid_remove(view->store, old->thing);
    cow_retire(&view->store->context.arena, &old->object);
}

znear_status zone_prepare(const resolved_change *current, size_t row, const id_key *id, fence **made) {
    const znear_change *change = current->change;
    const space *space = view_space(current->view);
    if (!change_has_regions(change)) return ZNEAR_OK;
    TRY(reserve(current->view->store, row_text_cost(current, row, id)));
    TRY(change->row_regions != NULL ? fence_new(space, &change->row_regions[row], 0, id, made)
                                    : fence_new(space, &change->regions, row, id, made));
    znear_status status = zone_grid_add(current->view->store, *made);
    if (status != ZNEAR_OK) fence_release(*made);
    return status;
}

void zone_put(znear_view *view, fence *fence, point_ref stored, record *made) {
    znear_regions region = fence_source(fence, view_space(view));
    choose_point(view_space(view), &region, made->point);
    made->values[made->count++] = attach(view->store, fence);
    if (stored != NULL) retire(view, stored);
}

znear_status zone_remove(znear_view *view, point_ref zone) {
    TRY(zone_grid_reserve(view->store));
    retire(view, zone);
    return ZNEAR_OK;
}

znear_status zone_copy(const znear_view *from, point_ref zone, znear_view *to, record *whole) {
    fence *shared = zone_fence(from, zone);
    TRY(reserve(to->store, (arena_cost){0}));
    TRY(zone_grid_add(to->store, shared));
    assert(whole->values[0].column == ZONE_COLUMN); /* A page gives its values in the order of their columns. */
    whole->values[0] = attach(to->store, fence_retain(shared));
    return ZNEAR_OK;
}
