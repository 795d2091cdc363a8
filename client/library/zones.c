#include "zones.h"

#include "encode.h"
#include "zone_region.h"

size_t regions_count(const znear_client_regions *regions) {
    const znear_client_polygons *polygons = &regions->polygons;
    size_t polygon_count = polygons->region_count > 0 ? polygons->region_count : polygons->vertices.count > 0;
    return regions->centres.count + regions->lows.count + polygon_count;
}

/* A row goes by way of a message of its own, which fills in what the caller may leave out. */
static const char *unpack_row(const znear_client_regions *row, arena *arena, region_list *only) {
    const Znear__Regions *message = encode_regions(row, arena);
    return arena->failed ? "out of memory" : region_list_unpack(arena, message, only);
}

static status check_row(const znear_client_regions *row, znear_client_points model, arena *scratch) {
    region_list only;
    TRY(check_regions(row));
    arena_reset(scratch, SIZE_MAX);
    const char *fault = unpack_row(row, scratch, &only);
    if (scratch->failed) return FAIL_MEMORY();
    if (fault != NULL) return FAIL(INVALID, "%s", fault);
    if (only.count != 1 || row->outside || row->eps != 0)
        return FAIL(INVALID, "a zone is one ball, box or polygon, with no `outside` or eps");
    if (only.dimension != points_dimension(model) || only.geo != model.geo)
        return FAIL(INVALID, "the regions differ in dimension");
    return ZNEAR_CLIENT_OK;
}

status check_row_regions(const znear_client_regions *rows, size_t count) {
    arena scratch = {0};
    status result = ZNEAR_CLIENT_OK;
    for (size_t row = 0; result == ZNEAR_CLIENT_OK && row < count; row++) {
        result = check_row(&rows[row], region_points(rows), &scratch);
        if (result != ZNEAR_CLIENT_OK) set_client_error("row %zu: %s", row, znear_client_error());
    }
    arena_release(&scratch);
    return result;
}

Znear__Regions *encode_row_regions(const znear_client_regions *rows, size_t count, arena *arena) {
    region_list all = {ARENA_ARRAY(arena, one_region, count)};
    for (region_list only; !arena->failed && all.count < count && unpack_row(&rows[all.count], arena, &only) == NULL;) {
        all.regions[all.count++] = *only.regions;
        all.dimension = only.dimension;
        all.geo = only.geo;
    }
    return arena->failed ? NULL : region_list_pack(arena, all);
}

bool decode_row_regions(const Znear__Regions *message, size_t count, arena *arena, const znear_client_regions **rows) {
    region_list list;
    *rows = NULL;
    if (region_list_unpack(arena, message, &list) != NULL) return false;
    if (list.count == 0) return true;
    znear_client_regions *made = list.count == count ? ARENA_ARRAY(arena, znear_client_regions, count) : NULL;
    for (size_t row = 0; made != NULL && row < count; row++) {
        if (list.regions[row].kind == REGION_POLYGON && list.dimension != 2) return false;
        made[row] = region_for_caller(&list.regions[row], list.dimension, list.geo);
    }
    *rows = made;
    return made != NULL;
}
