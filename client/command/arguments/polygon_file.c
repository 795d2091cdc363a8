#include "arguments/polygon_file.h"

#include "geojson.h"
#include "input/source.h"

static size_t read_bytes(void *room, size_t size, void *source) {
    size_t ready = source_peek(source, 1).size;
    size = MIN(size, ready);
    if (size > 0) memcpy(room, source_take(source, size), size);
    return size;
}

static json_t *read_json(const char *path) {
    input_source source;
    json_error_t error;
    if (!source_open(&source, path, NULL)) fail("%s: %s", path, source.error);
    if (strncmp(source_peek(&source, 3).bytes, "\xef\xbb\xbf", 3) == 0) source_take(&source, 3); /* a byte order mark */
    json_t *json = json_load_callback(read_bytes, &source, JSON_DECODE_INT_AS_REAL | JSON_ALLOW_NUL, &error);
    if (source.error[0] != '\0') fail("%s: %s", path, source.error);
    if (json == NULL) fail("%s: line %d: this is not GeoJSON: %s", path, error.line, error.text);
    source_close(&source);
    return json;
}

znear_client_polygons read_polygon_file(const char *path, bool geo) {
    json_t *json = read_json(path);
    geojson_polygons sizes = {0};
    if (!geojson_add_region(&sizes, json)) fail("%s: %s", path, sizes.error);
    geojson_polygons found = {
        .geo = geo,
        .vertices = allocate(2 * sizes.vertex_count, sizeof(double)),
        .ring_ends = allocate(sizes.ring_count, sizeof(uint64_t)),
        .part_ends = allocate(sizes.part_count, sizeof(uint64_t)),
    };
    geojson_add_region(&found, json);
    json_decref(json);
    return (znear_client_polygons){
        .vertices = {.values = found.vertices, .count = found.vertex_count, .dimension = 2, .geo = geo},
        .ring_count = found.ring_count,
        .part_count = found.part_count,
        .ring_ends = found.ring_ends,
        .part_ends = found.part_ends,
    };
}
