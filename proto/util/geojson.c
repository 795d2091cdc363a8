#include "geojson.h"

#include <stdio.h>
#include <string.h>

#define REFUSE(self, ...) (snprintf((self)->error, sizeof(self)->error, __VA_ARGS__), false)

/* A height or a measure may follow x and y. */
static bool add_ring(geojson_polygons *self, const json_t *ring) {
    if (json_array_size(ring) == 0) return REFUSE(self, "ring %zu is not a list of positions", self->ring_count);
    for (size_t i = 0; i < json_array_size(ring); i++) {
        const json_t *position = json_array_get(ring, i);
        const json_t *x = json_array_get(position, 0), *y = json_array_get(position, 1);
        if (!json_is_number(x) || !json_is_number(y))
            return REFUSE(self, "ring %zu: position %zu is not a list of two numbers", self->ring_count, i);
        if (self->vertices != NULL) {
            self->vertices[2 * self->vertex_count + self->geo] = json_number_value(x);
            self->vertices[2 * self->vertex_count + !self->geo] = json_number_value(y);
        }
        self->vertex_count++;
    }
    if (self->ring_ends != NULL) self->ring_ends[self->ring_count] = self->vertex_count;
    self->ring_count++;
    return true;
}

typedef bool item_adder(geojson_polygons *self, const json_t *item);

static bool add_each(geojson_polygons *self, const json_t *list, const char *name, item_adder *add) {
    if (!json_is_array(list)) return REFUSE(self, "`%s` must be a list", name);
    for (size_t i = 0; i < json_array_size(list); i++)
        if (!add(self, json_array_get(list, i))) return false;
    return true;
}

static bool add_rings(geojson_polygons *self, const json_t *rings) {
    return add_each(self, rings, "coordinates", add_ring);
}

static bool add_part(geojson_polygons *self, const json_t *geometry, item_adder *add) {
    size_t before = self->ring_count;
    if (!add_each(self, json_object_get(geometry, "coordinates"), "coordinates", add)) return false;
    if (self->ring_count == before) return true;
    if (self->part_ends != NULL) self->part_ends[self->part_count] = self->ring_count;
    self->part_count++;
    return true;
}

/* Jansson bounds the depth. */
static bool add_object(geojson_polygons *self, const json_t *object) {
    const char *type = json_string_value(json_object_get(object, "type"));
    if (type == NULL) return REFUSE(self, "a GeoJSON object with a `type` is needed");
    if (strcmp(type, "Polygon") == 0) return add_part(self, object, add_ring);
    if (strcmp(type, "MultiPolygon") == 0) return add_part(self, object, add_rings);
    if (strcmp(type, "FeatureCollection") == 0)
        return add_each(self, json_object_get(object, "features"), "features", add_object);
    if (strcmp(type, "GeometryCollection") == 0)
        return add_each(self, json_object_get(object, "geometries"), "geometries", add_object);
    if (strcmp(type, "Feature") != 0)
        return REFUSE(self, "a region is made of Polygons and MultiPolygons, not of type '%s'",
                      strlen(type) <= 40 ? type : "...");
    const json_t *geometry = json_object_get(object, "geometry");
    if (geometry == NULL) return REFUSE(self, "a Feature needs a `geometry`");
    return json_is_null(geometry) || add_object(self, geometry);
}

bool geojson_add_region(geojson_polygons *polygons, const json_t *object) {
    size_t before = polygons->part_count;
    return add_object(polygons, object) && (polygons->part_count > before || REFUSE(polygons, "it has no polygon"));
}
