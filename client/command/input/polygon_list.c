#include "input/polygon_list.h"

#include "geojson.h"

bool polygons_of_geojson(const json_t *object, bool geo, znear_client_polygons *made, char error[POLYGON_ERROR_ROOM]) {
    geojson_polygons sizes = {0};
    if (!geojson_add_region(&sizes, object)) {
        snprintf(error, POLYGON_ERROR_ROOM, "%s", sizes.error);
        return false;
    }
    geojson_polygons found = {
        .geo = geo,
        .vertices = allocate(2 * sizes.vertex_count, sizeof(double)),
        .ring_ends = allocate(sizes.ring_count, sizeof(uint64_t)),
        .part_ends = allocate(sizes.part_count, sizeof(uint64_t)),
    };
    geojson_add_region(&found, object);
    *made = (znear_client_polygons){
        .vertices = {.values = found.vertices, .count = found.vertex_count, .dimension = 2, .geo = geo},
        .ring_count = found.ring_count,
        .part_count = found.part_count,
        .ring_ends = found.ring_ends,
        .part_ends = found.part_ends,
    };
    return true;
}

bool polygon_list_add(polygon_list *list, const json_t *object, char error[POLYGON_ERROR_ROOM]) {
    list->items = grow_array(list->items, &list->capacity, list->count + 1, sizeof *list->items);
    bool added = polygons_of_geojson(object, list->geo, &list->items[list->count], error);
    if (added) list->vertex_count += list->items[list->count++].vertices.count;
    return added;
}

static void append_ends(bytes *all, const uint64_t *ends, size_t count, size_t before) {
    for (size_t i = 0; i < count; i++) bytes_append(all, &(uint64_t){before + ends[i]}, sizeof(uint64_t));
}

polygon_run polygon_list_gather(const polygon_list *list, znear_client_points numbers) {
    polygon_run run = {{.vertices = {.dimension = 2, .geo = list->geo}, .region_count = numbers.count}};
    znear_client_polygons *all = &run.polygons;
    for (size_t row = 0; row < numbers.count; row++) {
        const znear_client_polygons *one = &list->items[(size_t)numbers.values[2 * row]];
        bytes_append(&run.vertices, one->vertices.values, 2 * one->vertices.count * sizeof(double));
        append_ends(&run.ring_ends, one->ring_ends, one->ring_count, all->vertices.count);
        append_ends(&run.part_ends, one->part_ends, one->part_count, all->ring_count);
        append_ends(&run.region_ends, &(uint64_t){one->part_count}, 1, all->part_count);
        all->vertices.count += one->vertices.count;
        all->ring_count += one->ring_count;
        all->part_count += one->part_count;
    }
    if (run.vertices.failed || run.ring_ends.failed || run.part_ends.failed || run.region_ends.failed)
        fail("out of memory");
    all->vertices.values = (const double *)run.vertices.data;
    all->ring_ends = (const uint64_t *)run.ring_ends.data;
    all->part_ends = (const uint64_t *)run.part_ends.data;
    all->region_ends = (const uint64_t *)run.region_ends.data;
    return run;
}

void polygon_run_release(polygon_run *run) {
    bytes_release(&run->vertices);
    bytes_release(&run->ring_ends);
    bytes_release(&run->part_ends);
    bytes_release(&run->region_ends);
}
