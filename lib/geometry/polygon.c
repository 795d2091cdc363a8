/* Polygons as regions: their checks, and the way from a space to the plane of an outline. On the globe x is the
 * latitude and y the longitude. They are always exact, which any eps allows. */
#include "geometry/edge.h"
#include "geometry/edge_tree.h"
#include "geometry/strip_tree.h"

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
static outline outline_of(const znear_polygons *given, size_t which, bool rounds) {
    return (outline){given->vertices,           given->ring_ends,
                     given->part_ends,          start_of(given->region_ends, which),
                     given->region_ends[which], rounds};
}

static znear_status polygon_init(region *polygon, const space *space, const znear_regions *regions, size_t which) {
    polygon->outline = outline_of(&regions->polygons, which, space->rounds);
    polygon->strips = NULL;
    polygon->edges = edge_tree_new(&polygon->outline, space->kernels->isa);
    if (polygon->edges == NULL) return FAIL_MEMORY();
    polygon->bounds = edge_tree_bounds(polygon->edges);
    return ZNEAR_OK;
}

static void polygon_release(region *polygon) {
    edge_tree_free(polygon->edges);
}

static size_t polygon_bytes(const region *polygon) {
    return edge_tree_bytes(polygon->edges);
}

/* ---- The plane ---- */

static bool plane_holds(const region *polygon, const double *point) {
    if (polygon->edges != NULL) return edge_tree_holds(polygon->edges, point);
    if (polygon->strips == NULL) return outline_holds(&polygon->outline, point);
    return strip_tree_holds(polygon->strips, &polygon->outline, point, SIZE_MAX) == STRIPS_YES;
}

static overlap judge_within_bounds(const region *polygon, const rectangle *box) {
    if (polygon->edges != NULL) return edge_tree_judge(polygon->edges, box);
    bool touches = polygon->strips != NULL
                       ? strip_tree_touches(polygon->strips, &polygon->outline, box, SIZE_MAX) == STRIPS_YES
                       : outline_touches(&polygon->outline, box);
    if (touches) return OVERLAP_PART;
    return plane_holds(polygon, box->low) ? OVERLAP_ALL : OVERLAP_NONE;
}

/* The sides may be infinite. */
static overlap judge_rectangle(const region *polygon, const rectangle *box) {
    rectangle shared = rectangle_shared(box, &polygon->bounds);
    if (shared.low[0] > shared.high[0] || shared.low[1] > shared.high[1]) return OVERLAP_NONE;
    overlap found = judge_within_bounds(polygon, &shared);
    return found == OVERLAP_ALL && !rectangle_covers(&polygon->bounds, box) ? OVERLAP_PART : found;
}

/* ---- Points ---- */

INLINE void read_point(const space *space, const double *row, double *point) {
    point[0] = stored_coordinate(space->single, row, 0);
    point[1] = stored_coordinate(space->single, row, 1);
}

/* A pole has every longitude, and 180 and -180 are one meridian. */
INLINE bool has_other_names(const space *space, const double *point) {
    return space->metric == ZNEAR_GEO && UNLIKELY((fabs(point[0]) == 90) | (fabs(point[1]) == 180));
}

static bool holds_by_other_name(const region *polygon, const double *place) {
    if (place[0] == 90) return polygon->bounds.high[0] >= 90;
    if (place[0] == -90) return polygon->bounds.low[0] <= -90;
    return plane_holds(polygon, (const double[]){place[0], -place[1]});
}

static slot_set polygon_test_rows(const region *polygon, const space *space, const double *rows, size_t stride,
                                  int count) {
    bool together = count > 1 && polygon->edges != NULL;
    point_columns points;
    slot_set inside = 0, within_bounds = 0;
    for (int slot = 0; slot < count; slot++) {
        double point[2];
        read_point(space, rows + slot * stride, point);
        points.at[0][slot] = point[0];
        points.at[1][slot] = point[1];
        within_bounds |= (slot_set)rectangle_holds(&polygon->bounds, point) << slot;
        if (has_other_names(space, point)) inside |= (slot_set)holds_by_other_name(polygon, point) << slot;
        if (!together) inside |= (slot_set)plane_holds(polygon, point) << slot;
    }
    if (!together || within_bounds == 0) return inside;
    for (int slot = count; slot < PAGE_SLOTS; slot++) {
        points.at[0][slot] = points.at[0][0];
        points.at[1][slot] = points.at[1][0];
    }
    return inside | edge_tree_holds_each(polygon->edges, &points, within_bounds);
}

/* ---- Boxes of keys ---- */

static const double DEGREE = 180 / M_PI;
static const double ANGLE_ERROR = 1e-12; /* in degrees; far more than asin() and atan2() make */

static overlap judge_degrees(const region *polygon, double west, double east, double south, double north) {
    rectangle box = {{MAX(south - ANGLE_ERROR, -90), MAX(west - ANGLE_ERROR, -180)},
                     {MIN(north + ANGLE_ERROR, 90), MIN(east + ANGLE_ERROR, 180)}};
    return judge_rectangle(polygon, &box);
}

/* A box that reaches a pole or the 180th meridian is judged under all the longitudes that they have. */
static overlap judge_unit_vectors(const region *polygon, double fuzz, const double *low, const double *high) {
    double x0 = low[0] - fuzz, x1 = high[0] + fuzz, y0 = low[1] - fuzz, y1 = high[1] + fuzz;
    double south = asin(fmin(fmax(low[2] - fuzz, -1), 1)) * DEGREE;
    double north = asin(fmax(fmin(high[2] + fuzz, 1), -1)) * DEGREE;
    if (y0 <= 0 && y1 >= 0 && x0 <= 0) {
        if (x1 >= 0) return judge_degrees(polygon, -180, 180, south, north);
        overlap eastern = judge_degrees(polygon, atan2(y1, x1) * DEGREE, 180, south, north);
        overlap western = judge_degrees(polygon, -180, -atan2(fabs(y0), x1) * DEGREE, south, north);
        return eastern == western ? eastern : OVERLAP_PART;
    }
    double west_x = y0 > 0 ? x1 : x0, east_x = y1 < 0 ? x1 : x0;
    double west = atan2(west_x > 0 ? y0 : y1, west_x) * DEGREE;
    double east = atan2(east_x > 0 ? y1 : y0, east_x) * DEGREE;
    return judge_degrees(polygon, west, east, south, north);
}

static overlap polygon_judge_box(const region *polygon, const space *space, const double *low, const double *high) {
    if (space->metric == ZNEAR_GEO) return judge_unit_vectors(polygon, space->fuzz, low, high);
    if (space->metric == ZNEAR_COSINE) return OVERLAP_PART; /* Directions say nothing about lengths. */
    return judge_rectangle(polygon, &(rectangle){{low[0], low[1]}, {high[0], high[1]}});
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

/* ---- Kept ---- */

enum { MOST_SCANNED_VERTICES = 16 };

typedef struct kept_polygon {
    edge_tree *edges;   /* frozen; NULL if there are so few vertices that tests read them all */
    strip_tree *strips; /* stands in for `edges` in a space that rounds, if that would move a vertex */
    uint32_t vertex_count, ring_count;
    uint64_t part_count;
    double vertices[]; /* followed by the ends of the rings, and those of the parts */
} kept_polygon;

static znear_polygons arrays_of(const kept_polygon *kept) {
    const uint64_t *ring_ends = (const uint64_t *)(kept->vertices + 2 * (size_t)kept->vertex_count);
    return (znear_polygons){kept->vertex_count,           kept->ring_count, kept->part_count, kept->vertices, ring_ends,
                            ring_ends + kept->ring_count, &kept->part_count};
}

/* Fills in all but the arrays and the trees. */
static void count_outline(kept_polygon *kept, const outline *given) {
    size_t rings = given->part_ends[given->end_part - 1] - start_of(given->part_ends, given->first_part);
    *kept = (kept_polygon){.vertex_count = (uint32_t)outline_vertex_count(given),
                           .ring_count = (uint32_t)rings,
                           .part_count = given->end_part - given->first_part};
}

static size_t kept_size(const space *space, const znear_regions *regions, size_t which) {
    (void)space;
    outline given = outline_of(&regions->polygons, which, false);
    kept_polygon counts;
    count_outline(&counts, &given);
    return sizeof counts + (2 * (size_t)counts.vertex_count + counts.ring_count + counts.part_count) * sizeof(double);
}

/* Copies `count` ends from number `first` on, as those of a list that starts there. */
static void copy_ends(uint64_t *to, const uint64_t *ends, size_t first, size_t count) {
    for (size_t i = 0; i < count; i++) to[i] = ends[first + i] - start_of(ends, first);
}

static void copy_outline(kept_polygon *kept, const outline *given) {
    count_outline(kept, given);
    size_t words = 2 * (size_t)kept->vertex_count;
    memcpy(kept->vertices, given->vertices + 2 * outline_part_start(given, given->first_part), words * sizeof(double));
    uint64_t *ring_ends = (uint64_t *)(kept->vertices + words);
    copy_ends(ring_ends, given->ring_ends, start_of(given->part_ends, given->first_part), kept->ring_count);
    copy_ends(ring_ends + kept->ring_count, given->part_ends, given->first_part, kept->part_count);
}

static bool are_floats(const double *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        if ((float)values[i] != values[i]) return false;
    return true;
}

static znear_status kept_init(void *memory, const space *space, const znear_regions *regions, size_t which,
                              extent *bounds) {
    kept_polygon *kept = memory;
    outline given = outline_of(&regions->polygons, which, false);
    copy_outline(kept, &given);
    znear_polygons arrays = arrays_of(kept);
    outline own = outline_of(&arrays, 0, false);
    rectangle box = outline_bounds(&own);
    *bounds = extent_of_box(space, box.low, box.high);
    for (int axis = 0; axis < 2; axis++) { /* Rounding takes a vertex beyond the floats to the last of them. */
        bounds->low[axis] = MIN(bounds->low[axis], FLT_MAX);
        bounds->high[axis] = MAX(bounds->high[axis], -FLT_MAX);
    }
    if (kept->vertex_count <= MOST_SCANNED_VERTICES) return ZNEAR_OK;
    kept->edges = edge_tree_new_frozen(&own, space->kernels->isa);
    if (kept->edges == NULL) return FAIL_MEMORY();
    if (space->metric == ZNEAR_GEO || are_floats(kept->vertices, 2 * (size_t)kept->vertex_count)) return ZNEAR_OK;
    kept->strips = strip_tree_new(&own);
    if (kept->strips != NULL) return ZNEAR_OK;
    edge_tree_free(kept->edges);
    return FAIL_MEMORY();
}

static void kept_release(void *memory) {
    kept_polygon *kept = memory;
    edge_tree_free(kept->edges);
    znear_free(kept->strips);
}

static size_t kept_bytes(const void *memory) {
    const kept_polygon *kept = memory;
    return edge_tree_bytes(kept->edges) + strip_tree_bytes(kept->strips);
}

/* All but the bounds, which only boxes and the poles need. */
INLINE void lend_edges(const kept_polygon *kept, const space *space, region *polygon) {
    znear_polygons arrays = arrays_of(kept);
    polygon->outline = outline_of(&arrays, 0, space->rounds);
    polygon->strips = space->rounds ? kept->strips : NULL;
    polygon->edges = polygon->strips == NULL ? kept->edges : NULL;
}

static void kept_lend(const void *kept, const space *space, region *polygon) {
    lend_edges(kept, space, polygon);
    polygon->bounds = polygon->edges != NULL ? edge_tree_bounds(polygon->edges) : outline_bounds(&polygon->outline);
}

static bool kept_holds(const void *kept, const space *space, const double *row) {
    region polygon;
    double point[2];
    read_point(space, row, point);
    if (has_other_names(space, point)) {
        kept_lend(kept, space, &polygon);
        return polygon_test_rows(&polygon, space, row, 0, 1) != 0;
    }
    lend_edges(kept, space, &polygon);
    return plane_holds(&polygon, point);
}

static void kept_source(const void *kept, const space *space, znear_regions *regions) {
    (void)space;
    regions->polygons = arrays_of(kept);
}

const region_shape polygon_shape = {
    .check = polygon_check,
    .init = polygon_init,
    .release = polygon_release,
    .bytes = polygon_bytes,
    .test_rows = polygon_test_rows,
    .judge_box = polygon_judge_box,
    .map_arrays = polygon_map_arrays,
    .kept = {.size = kept_size,
             .init = kept_init,
             .holds = kept_holds,
             .source = kept_source,
             .release = kept_release,
             .bytes = kept_bytes,
             .lend = kept_lend},
};
