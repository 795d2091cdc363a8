/* A zone's region, between the client's form and the one that it shares with the server. Each borrows the arrays. */
#pragma once

#include "one_region.h"
#include "znear_client.h"

static inline znear_client_regions region_for_caller(const one_region *region, size_t dimension, bool geo) {
    znear_client_points points = {region->points, 1, dimension, geo};
    if (region->kind == REGION_BALL) return (znear_client_regions){.centres = points, .radius = *region->extent};
    if (region->kind == REGION_BOX)
        return (znear_client_regions){.lows = points, .highs = {region->extent, 1, dimension, geo}};
    points.count = region->vertex_count;
    return (znear_client_regions){.polygons = {points, region->ring_count, region->part_count,
                                               .ring_ends = region->ring_ends, .part_ends = region->part_ends}};
}

/* The reverse, of what that made. */
static inline one_region region_of_reply(const znear_client_regions *only) {
    const znear_client_polygons *polygon = &only->polygons;
    if (only->centres.count > 0) return (one_region){REGION_BALL, only->centres.values, &only->radius};
    if (only->lows.count > 0) return (one_region){REGION_BOX, only->lows.values, only->highs.values};
    return (one_region){REGION_POLYGON,          polygon->vertices.values, NULL,
                        polygon->vertices.count, polygon->ring_count,      polygon->part_count,
                        polygon->ring_ends,      polygon->part_ends};
}

/* The points that show the space of a list of regions. */
static inline znear_client_points region_points(const znear_client_regions *regions) {
    return regions->centres.count > 0 ? regions->centres
           : regions->lows.count > 0  ? regions->lows
                                      : regions->polygons.vertices;
}
