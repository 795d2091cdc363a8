#include "arguments/polygon_file.h"

#include "input/polygon_list.h"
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
    znear_client_polygons polygons;
    char error[POLYGON_ERROR_ROOM];
    if (!polygons_of_geojson(json, geo, &polygons, error)) fail("%s: %s", path, error);
    json_decref(json);
    return polygons;
}
