/* Polygons as regions: their checks, and the way from a space to the plane of an edge tree. On the globe x is the
 * longitude and y the latitude. They are always exact, which any eps allows. */
#include "geometry/edge_tree.h"

/* ---- Checks ---- */

/* Maps often pass the edge of the globe by a rounding error. Such a vertex is taken as it is. In degrees. */
static const double OVERSHOOT = 1e-9;

static bool is_ambiguous(const double *from, const double *to) {
    bool along_pole = fabs(from[0]) >= 90 && fabs(to[0]) >= 90 && from[0] * to[0] > 0;
    bool right_round = fabs(from[1]) >= 180 && fabs(to[1]) >= 180;
    return fabs(to[1] - from[1]) > 180 && !along_pole && !right_round;
}

static znear_status check_ring(const space *space, const double *vertices, size_t count) {
    if (count < 4)
        return FAIL(ZNEAR_EINVAL, "a ring needs at least 4 vertices, counting the first again, but has %zu", count);
    for (size_t i = 0; space->metric == ZNEAR_GEO && i < count; i++) {
        const double *vertex = vertices + 2 * i;
        if (!(fabs(vertex[0]) <= 90 + OVERSHOOT && fabs(vertex[1]) <= 180 + OVERSHOOT))
            return FAIL(ZNEAR_EINVAL, "vertex %zu: latitude %.17g and longitude %.17g must be within ±90 and ±180", i,
                        vertex[0], vertex[1]);
    }
    struct space plane = *space;
    plane.metric = ZNEAR_L2; /* A vertex may be zero under cosine, or overshoot the globe, though a point may not. */
    TRY(space_check_points(&plane, vertices, count, "vertex", 0));
    const double *last = vertices + 2 * (count - 1);
    if (vertices[0] != last[0] || vertices[1] != last[1])
        return FAIL(ZNEAR_EINVAL, "the ring is not closed: its last vertex must repeat its first");
    for (const double *from = vertices; space->metric == ZNEAR_GEO && from != last; from += 2)
        if (is_ambiguous(from, from + 2))
            return FAIL(ZNEAR_EINVAL,
                        "the edge from longitude %.15g to %.15g spans more than 180° and is ambiguous; cut the "
                        "polygon at the 180th meridian, or add a vertex between them",
                        from[1], from[3]);
    return ZNEAR_OK;
}

/* Item `which` of `count` must have some of the `total` members, and the last item must end with them. */
static znear_status check_end(const uint64_t *ends, size_t which, size_t count, size_t total, const char *name) {
    bool fits = which + 1 == count ? ends[which] == total : ends[which] < total;
    if (fits && ends[which] > start_of(ends, which)) return ZNEAR_OK;
    return FAIL(ZNEAR_EINVAL, "a polygon's %s must rise from above 0, and the last must be %zu", name, total);
}

/* Relies on the earlier regions having passed. */
static znear_status polygon_check(const space *space, const znear_regions *regions, size_t which) {
    const znear_polygons *given = &regions->polygons;
    if (space->width != 2)
        return FAIL(ZNEAR_EINVAL, "a polygon needs a geo or 2-D index, not one of %d dimensions", space->width);
    if (given->vertices == NULL || given->ring_ends == NULL || given->part_ends == NULL || given->region_ends == NULL)
        return FAIL(ZNEAR_EINVAL, "a polygon needs vertices, and the ends of its rings, parts and regions");
    if (given->vertex_count > ZNEAR_MAX_VERTICES)
        return FAIL(ZNEAR_ELIMIT, "the polygons have %zu vertices; the limit is %d", (size_t)given->vertex_count,
                    ZNEAR_MAX_VERTICES);
    if (given->ring_count > given->vertex_count || given->part_count > given->ring_count)
        return FAIL(ZNEAR_EINVAL, "a polygon has an empty ring or part");
    TRY(check_end(given->region_ends, which, regions->count, given->part_count, "region_ends"));
    size_t first_part = start_of(given->region_ends, which), first_ring = start_of(given->part_ends, first_part);
    for (size_t part = first_part; part < given->region_ends[which]; part++) {
        TRY(check_end(given->part_ends, part, given->part_count, given->ring_count, "part_ends"));
        for (size_t ring = start_of(given->part_ends, part); ring < given->part_ends[part]; ring++) {
            TRY(check_end(given->ring_ends, ring, given->ring_count, given->vertex_count, "ring_ends"));
            size_t first = start_of(given->ring_ends, ring);
            if (check_ring(space, given->vertices + 2 * first, given->ring_ends[ring] - first) == ZNEAR_OK) continue;
            locate_error("ring", ring - first_ring);
            return ZNEAR_EINVAL;
        }
    }
    return ZNEAR_OK;
}

/* ---- Preparing ---- */

/* Vertices are rounded if the points were, so a point that was put on one is still on it. */
static void project_vertex(const void *context, const double *vertex, double *xy) {
    const space *space = context;
    int x = space->metric == ZNEAR_GEO;
    xy[0] = space_round(space, vertex[x]);
    xy[1] = space_round(space, vertex[1 - x]);
}

static znear_status polygon_init(region *polygon, const space *space, const znear_regions *regions, size_t which) {
    polygon->edges = edge_tree_new(&regions->polygons, which, project_vertex, space);
    return polygon->edges != NULL ? ZNEAR_OK : FAIL_MEMORY();
}

static void polygon_release(region *polygon) {
    edge_tree_free(polygon->edges);
}

static size_t polygon_bytes(const region *polygon) {
    return edge_tree_bytes(polygon->edges);
}

/* ---- Points ---- */

/* A pole has every longitude, and 180 and -180 are one meridian. */
static bool holds_by_other_name(edge_tree *edges, double longitude, double latitude) {
    if (latitude == 90) return edge_tree_bounds(edges).high[1] >= 90;
    if (latitude == -90) return edge_tree_bounds(edges).low[1] <= -90;
    return fabs(longitude) == 180 && edge_tree_holds(edges, (const double[][2]){{-longitude, latitude}}, 1) != 0;
}

static slot_set polygon_test_rows(const region *polygon, const space *space, const double *rows, size_t stride,
                                  int count) {
    double points[PAGE_SLOTS][2];
    bool geo = space->metric == ZNEAR_GEO;
    if (count <= 0) return 0;
    for (int slot = 0; slot < count; slot++) {
        points[slot][0] = stored_coordinate(space->single, rows + slot * stride, geo);
        points[slot][1] = stored_coordinate(space->single, rows + slot * stride, !geo);
    }
    slot_set inside = edge_tree_holds(polygon->edges, (const double(*)[2])points, count);
    for (int slot = 0; geo && slot < count; slot++)
        inside |= (slot_set)holds_by_other_name(polygon->edges, points[slot][0], points[slot][1]) << slot;
    return inside;
}

/* ---- Boxes of keys ---- */

static const double DEGREE = 180 / M_PI;
static const double ANGLE_ERROR = 1e-12; /* in degrees; far more than asin() and atan2() make */

static overlap judge_degrees(edge_tree *edges, double west, double east, double south, double north) {
    rectangle box = {{MAX(west - ANGLE_ERROR, -180), MAX(south - ANGLE_ERROR, -90)},
                     {MIN(east + ANGLE_ERROR, 180), MIN(north + ANGLE_ERROR, 90)}};
    return edge_tree_judge(edges, &box);
}

/* A box that reaches a pole or the 180th meridian is judged under all the longitudes that they have. */
static overlap judge_unit_vectors(edge_tree *edges, double fuzz, const double *low, const double *high) {
    double x0 = low[0] - fuzz, x1 = high[0] + fuzz, y0 = low[1] - fuzz, y1 = high[1] + fuzz;
    double south = asin(fmin(fmax(low[2] - fuzz, -1), 1)) * DEGREE;
    double north = asin(fmax(fmin(high[2] + fuzz, 1), -1)) * DEGREE;
    if (y0 <= 0 && y1 >= 0 && x0 <= 0) {
        if (x1 >= 0) return judge_degrees(edges, -180, 180, south, north);
        overlap eastern = judge_degrees(edges, atan2(y1, x1) * DEGREE, 180, south, north);
        overlap western = judge_degrees(edges, -180, -atan2(fabs(y0), x1) * DEGREE, south, north);
        return eastern == western ? eastern : OVERLAP_PART;
    }
    double west_x = y0 > 0 ? x1 : x0, east_x = y1 < 0 ? x1 : x0;
    double west = atan2(west_x > 0 ? y0 : y1, west_x) * DEGREE;
    double east = atan2(east_x > 0 ? y1 : y0, east_x) * DEGREE;
    return judge_degrees(edges, west, east, south, north);
}

static overlap polygon_judge_box(const region *polygon, const space *space, const double *low, const double *high) {
    if (space->metric == ZNEAR_GEO) return judge_unit_vectors(polygon->edges, space->fuzz, low, high);
    if (space->metric == ZNEAR_COSINE) return OVERLAP_PART; /* Directions say nothing about lengths. */
    return edge_tree_judge(polygon->edges, &(rectangle){{low[0], low[1]}, {high[0], high[1]}});
}

/* ---- Arrays ---- */

static const uint64_t *map_integers(znear_array_mapper *map, void *context, const uint64_t *array, size_t count) {
    return (const uint64_t *)map(context, (const double *)array, count, false);
}

/* The counts go first, as an array of their own, since a decoder needs them for the rest. */
static void polygon_map_arrays(znear_regions *regions, znear_array_mapper *map, void *context) {
    znear_polygons *polygons = &regions->polygons;
    uint64_t counts[] = {polygons->vertex_count, polygons->ring_count, polygons->part_count};
    const uint64_t *mapped = map_integers(map, context, counts, COUNT_OF(counts));
    if (mapped != NULL) memmove(counts, mapped, sizeof counts);
    polygons->vertex_count = counts[0];
    polygons->ring_count = counts[1];
    polygons->part_count = counts[2];
    polygons->vertices = map(context, polygons->vertices, polygons->vertex_count, true);
    polygons->ring_ends = map_integers(map, context, polygons->ring_ends, polygons->ring_count);
    polygons->part_ends = map_integers(map, context, polygons->part_ends, polygons->part_count);
    polygons->region_ends = map_integers(map, context, polygons->region_ends, regions->count);
}

const region_shape polygon_shape = {
    .check = polygon_check,
    .init = polygon_init,
    .release = polygon_release,
    .bytes = polygon_bytes,
    .test_rows = polygon_test_rows,
    .judge_box = polygon_judge_box,
    .map_arrays = polygon_map_arrays,
};
