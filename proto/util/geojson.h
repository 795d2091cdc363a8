/* The polygons of a GeoJSON object, as the arrays of the protocol. The rules for rings are the server's to check. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* With NULL arrays it only counts, so a first pass gives the sizes for a second. */
typedef struct geojson_polygons {
    bool geo; /* store latitude first, where GeoJSON has it second */
    size_t vertex_count, ring_count, part_count;
    double *vertices;
    uint64_t *ring_ends, *part_ends;
    char error[200];
} geojson_polygons;

/* Adds a part for each Polygon or MultiPolygon in a geometry, a feature or a collection. Empty and null geometries are
 * passed over, but there must be a polygon. Returns false, and sets `error`, if the object is anything else. */
bool geojson_add_region(geojson_polygons *polygons, const json_t *object);
