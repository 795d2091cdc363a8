#include "api/zone_regions.h"

_Static_assert((int)REGION_BALL == ZNEAR_BALL && (int)REGION_BOX == ZNEAR_BOX && (int)REGION_POLYGON == ZNEAR_POLYGON,
               "the protocol numbers shapes as the engine does");

one_region region_for_wire(const znear_regions *only) {
    const znear_polygons *polygon = &only->polygons;
    if (only->shape == ZNEAR_BALL) return (one_region){REGION_BALL, only->centres, only->radii};
    if (only->shape == ZNEAR_BOX) return (one_region){REGION_BOX, only->lows, only->highs};
    return (one_region){.kind = REGION_POLYGON,
                        .points = polygon->vertices,
                        .vertex_count = polygon->vertex_count,
                        .ring_count = polygon->ring_count,
                        .part_count = polygon->part_count,
                        .ring_ends = polygon->ring_ends,
                        .part_ends = polygon->part_ends};
}

znear_regions region_for_engine(const one_region *region) {
    if (region->kind == REGION_BALL)
        return (znear_regions){ZNEAR_BALL, 1, .centres = region->points, .radii = region->extent};
    if (region->kind == REGION_BOX)
        return (znear_regions){ZNEAR_BOX, 1, .lows = region->points, .highs = region->extent};
    return (znear_regions){ZNEAR_POLYGON, 1,
                           .polygons = {region->vertex_count, region->ring_count, region->part_count, region->points,
                                        region->ring_ends, region->part_ends, .region_ends = &region->part_count}};
}

Znear__Regions *zone_regions_pack(arena *arena, const znear_regions *rows, size_t count, size_t dimension, bool geo) {
    one_region *regions = ARENA_ARRAY(arena, one_region, count);
    if (regions == NULL) return NULL;
    for (size_t i = 0; i < count; i++) regions[i] = region_for_wire(&rows[i]);
    return region_list_pack(arena, (region_list){regions, count, dimension, geo});
}
