/* The polygons of a file of zones. They are kept beside the rows, and a row's point has its polygon's number. */
#pragma once

#include <jansson.h>

#include "base/memory.h"
#include "bytes.h"

/* Starts as {0}, but for `geo`. */
typedef struct polygon_list {
    bool geo;
    znear_client_polygons *items;
    size_t count, capacity;
    size_t vertex_count; /* in all */
} polygon_list;

enum { POLYGON_ERROR_ROOM = 200 };

/* All the polygons of a GeoJSON object, as one region whose arrays are yours. Sets `error` if it has anything else. */
bool polygons_of_geojson(const json_t *object, bool geo, znear_client_polygons *made, char error[POLYGON_ERROR_ROOM]);

/* Adds those as the list's next item. */
bool polygon_list_add(polygon_list *list, const json_t *object, char error[POLYGON_ERROR_ROOM]);

/* Some of a list's polygons, as the regions of a change. */
typedef struct polygon_run {
    znear_client_polygons polygons;
    bytes vertices, ring_ends, part_ends, region_ends;
} polygon_run;

/* Of the rows with these points. */
polygon_run polygon_list_gather(const polygon_list *list, znear_client_points numbers);
void polygon_run_release(polygon_run *run);
