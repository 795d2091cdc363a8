#include "region_json.h"

#include <math.h>

#include "digits.h"

static void write_raw(bytes *out, const char *text) {
    bytes_append(out, text, strlen(text));
}

/* JSON has no number for an infinite side or radius. */
static void write_number(bytes *out, double value) {
    char digits[DIGITS_ROOM];
    if (isfinite(value))
        bytes_append(out, digits, digits_of_double(value, digits));
    else
        write_raw(out, "null");
}

static void write_point(bytes *out, const double *point, size_t dimension, bool reversed) {
    for (size_t axis = 0; axis < dimension; axis++) {
        write_raw(out, axis == 0 ? "[" : ",");
        write_number(out, point[reversed ? dimension - 1 - axis : axis]);
    }
    write_raw(out, "]");
}

/* ---- Polygons ----
 *
 * A part is only a list of rings, while GeoJSON groups them into polygons, each an outer ring and then its holes. The
 * groups are found again from the geometry. Any grouping would load back as the same region. */

typedef struct polygon_writer {
    bytes *out;
    const one_region *region;
    bool geo;
    size_t tests_left; /* of edges; past them, holes are told by their winding alone */
} polygon_writer;

static size_t ring_start(const one_region *region, size_t ring) {
    return ring > 0 ? region->ring_ends[ring - 1] : 0;
}

static bool winds_left(const one_region *region, size_t ring) {
    const double *first = region->points + 2 * ring_start(region, ring);
    const double *last = region->points + 2 * (region->ring_ends[ring] - 1);
    double area = 0;
    for (const double *from = first; from < last; from += 2)
        area += (from[0] - first[0]) * (from[3] - first[1]) - (from[2] - first[0]) * (from[1] - first[1]);
    return area > 0;
}

/* Whether the rings from `outer` up to `ring` enclose the middle of its first edge. Rings may touch at a vertex. */
static bool is_enclosed(const one_region *region, size_t outer, size_t ring) {
    const double *edge = region->points + 2 * ring_start(region, ring);
    double x = (edge[0] + edge[2]) / 2, y = (edge[1] + edge[3]) / 2;
    bool inside = false;
    for (size_t each = outer; each < ring; each++)
        for (size_t at = ring_start(region, each); at + 1 < region->ring_ends[each]; at++) {
            const double *from = region->points + 2 * at, *to = from + 2;
            if ((from[1] > y) != (to[1] > y))
                inside ^= x < from[0] + (y - from[1]) / (to[1] - from[1]) * (to[0] - from[0]);
        }
    return inside;
}

/* Returns the ring after the last hole of `outer`. */
static size_t find_polygon_end(polygon_writer *self, size_t outer, size_t end) {
    const one_region *region = self->region;
    bool outer_winding = winds_left(region, outer);
    size_t ring = outer + 1;
    for (; ring < end; ring++) {
        size_t tests = ring_start(region, ring) - ring_start(region, outer);
        bool can_test = tests <= self->tests_left;
        self->tests_left -= can_test ? tests : 0;
        if (can_test ? !is_enclosed(region, outer, ring) : winds_left(region, ring) == outer_winding) break;
    }
    return ring;
}

static void write_rings(const polygon_writer *self, size_t first, size_t end) {
    const one_region *region = self->region;
    for (size_t ring = first; ring < end; ring++) {
        write_raw(self->out, ring == first ? "[" : ",");
        for (size_t at = ring_start(region, ring); at < region->ring_ends[ring]; at++) {
            write_raw(self->out, at == ring_start(region, ring) ? "[" : ",");
            write_point(self->out, region->points + 2 * at, 2, self->geo);
        }
        write_raw(self->out, "]");
    }
    write_raw(self->out, "]");
}

static void write_part(polygon_writer *self, size_t part) {
    size_t ring = part > 0 ? self->region->part_ends[part - 1] : 0, end = self->region->part_ends[part];
    size_t next = find_polygon_end(self, ring, end);
    bool is_multiple = next < end;
    write_raw(self->out,
              is_multiple ? "{\"type\":\"MultiPolygon\",\"coordinates\":[" : "{\"type\":\"Polygon\",\"coordinates\":");
    write_rings(self, ring, next);
    for (ring = next; ring < end; ring = next) {
        next = find_polygon_end(self, ring, end);
        write_raw(self->out, ",");
        write_rings(self, ring, next);
    }
    write_raw(self->out, is_multiple ? "]}" : "}");
}

static void write_geometry(bytes *out, const one_region *region, bool geo) {
    enum { TESTS_PER_VERTEX = 256 };

    polygon_writer self = {out, region, geo, TESTS_PER_VERTEX * region->vertex_count};
    if (region->part_count > 1) write_raw(out, "{\"type\":\"GeometryCollection\",\"geometries\":[");
    for (size_t part = 0; part < region->part_count; part++) {
        if (part > 0) write_raw(out, ",");
        write_part(&self, part);
    }
    if (region->part_count > 1) write_raw(out, "]}");
}

void region_json_write(bytes *out, const one_region *region, size_t dimension, bool geo) {
    if (region->kind == REGION_POLYGON) {
        write_raw(out, "{\"polygon\":");
        write_geometry(out, region, geo);
    } else if (region->kind == REGION_BALL) {
        write_raw(out, "{\"centre\":");
        write_point(out, region->points, dimension, false);
        write_raw(out, ",\"radius\":");
        write_number(out, *region->extent);
    } else {
        write_raw(out, "{\"low\":");
        write_point(out, region->points, dimension, false);
        write_raw(out, ",\"high\":");
        write_point(out, region->extent, dimension, false);
    }
    write_raw(out, "}");
}
