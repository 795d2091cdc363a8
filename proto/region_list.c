#include "region_list.h"

/* ---- Unpacking ---- */

/* A list of ends that is left out has one item, which holds all `total` members. */
typedef struct end_list {
    const uint64_t *ends;
    size_t count, total;
} end_list;

static size_t item_count(end_list list) {
    return list.count > 0 ? list.count : list.total > 0;
}

/* The members before the item, which may be the one past the last. */
static size_t members_before(end_list list, size_t item) {
    return item == 0 ? 0 : list.count > 0 ? list.ends[item - 1] : list.total;
}

static bool ends_rise(end_list list) {
    for (size_t i = 0; i < list.count; i++)
        if (list.ends[i] <= members_before(list, i)) return false;
    return members_before(list, item_count(list)) == list.total;
}

static const uint64_t *rebase_ends(arena *arena, end_list list, size_t first, size_t count) {
    uint64_t *ends = ARENA_ARRAY(arena, uint64_t, count);
    for (size_t i = 0; ends != NULL && i < count; i++)
        ends[i] = members_before(list, first + i + 1) - members_before(list, first);
    return ends;
}

typedef struct unpacker {
    arena *arena;
    const Znear__Regions *message;
    point_list centres, lows, highs, vertices;
    end_list rings, parts, polygons;
    size_t counts[REGION_POLYGON + 1]; /* by kind */
} unpacker;

static const char *unpack_points(unpacker *self, const Znear__Points *given, point_list *points, region_list *list) {
    if (!points_unpack(self->arena, given, points))
        return "give as many lon as lat, or else either coordinates or floats, in a multiple of the dimension";
    if (points->count == 0) return NULL;
    if (list->dimension != 0 && (list->dimension != points->dimension || list->geo != points->geo))
        return "the regions differ in dimension";
    list->dimension = points->dimension;
    list->geo = points->geo;
    return NULL;
}

static const char *unpack_lists(unpacker *self, region_list *list) {
    static const Znear__Polygons none = ZNEAR__POLYGONS__INIT;
    const Znear__Regions *message = self->message;
    const Znear__Polygons *polygons = message->polygons != NULL ? message->polygons : &none;
    const char *fault = unpack_points(self, message->centres, &self->centres, list);
    if (fault == NULL) fault = unpack_points(self, message->lows, &self->lows, list);
    if (fault == NULL) fault = unpack_points(self, message->highs, &self->highs, list);
    if (fault == NULL) fault = unpack_points(self, polygons->vertices, &self->vertices, list);
    if (fault != NULL) return fault;
    if (message->n_radii != self->centres.count && message->n_radii != 1)
        return "give one radius, or one for each centre";
    if (self->highs.count != self->lows.count) return "give as many highs as lows";
    self->rings = (end_list){polygons->ring_ends, polygons->n_ring_ends, self->vertices.count};
    self->parts = (end_list){polygons->part_ends, polygons->n_part_ends, item_count(self->rings)};
    self->polygons = (end_list){polygons->region_ends, polygons->n_region_ends, item_count(self->parts)};
    if (!ends_rise(self->rings) || !ends_rise(self->parts) || !ends_rise(self->polygons))
        return "a polygon's ends must rise from above 0, and the last must be the number of what they divide";
    self->counts[REGION_BALL] = self->centres.count;
    self->counts[REGION_BOX] = self->lows.count;
    self->counts[REGION_POLYGON] = item_count(self->polygons);
    return NULL;
}

static one_region take_polygon(const unpacker *self, size_t which) {
    size_t part = members_before(self->polygons, which), part_end = members_before(self->polygons, which + 1);
    size_t ring = members_before(self->parts, part), ring_end = members_before(self->parts, part_end);
    size_t vertex = members_before(self->rings, ring);
    return (one_region){.kind = REGION_POLYGON,
                        .points = self->vertices.values + vertex * self->vertices.dimension,
                        .vertex_count = members_before(self->rings, ring_end) - vertex,
                        .ring_count = ring_end - ring,
                        .part_count = part_end - part,
                        .ring_ends = rebase_ends(self->arena, self->rings, ring, ring_end - ring),
                        .part_ends = rebase_ends(self->arena, self->parts, part, part_end - part)};
}

static one_region take_region(const unpacker *self, region_kind kind, size_t which, size_t dimension) {
    size_t at = which * dimension;
    if (kind == REGION_BOX) return (one_region){kind, self->lows.values + at, self->highs.values + at};
    if (kind == REGION_POLYGON) return take_polygon(self, which);
    return (one_region){kind, self->centres.values + at,
                        self->message->radii + (self->message->n_radii > 1 ? which : 0)};
}

const char *region_list_unpack(arena *arena, const Znear__Regions *message, region_list *list) {
    static const char mismatch[] =
        "regions that mix shapes need `shapes`, with a 1, 2 or 3 for each ball, box or polygon";
    *list = (region_list){0};
    if (message == NULL) return NULL;
    unpacker self = {arena, message};
    const char *fault = unpack_lists(&self, list);
    if (fault != NULL) return fault;
    size_t count = self.counts[REGION_BALL] + self.counts[REGION_BOX] + self.counts[REGION_POLYGON];
    if (message->shapes.len != 0 && message->shapes.len != count) return mismatch;
    list->regions = ARENA_ARRAY(arena, one_region, count);
    if (list->regions == NULL) return "out of memory";
    size_t taken[REGION_POLYGON + 1] = {0};
    region_kind only = self.counts[REGION_BALL] > 0  ? REGION_BALL
                       : self.counts[REGION_BOX] > 0 ? REGION_BOX
                                                     : REGION_POLYGON;
    for (size_t i = 0; i < count; i++) {
        region_kind kind = message->shapes.len > 0 ? message->shapes.data[i] : only;
        if (kind > REGION_POLYGON || taken[kind] == self.counts[kind]) return mismatch;
        list->regions[i] = take_region(&self, kind, taken[kind]++, list->dimension);
    }
    list->count = count;
    return arena->failed ? "out of memory" : NULL;
}

/* ---- Packing ---- */

/* The points, or with `extents` the high corners, of all regions of a kind. NULL if there are none. */
static Znear__Points *pack_points(arena *arena, region_list list, region_kind kind, bool extents, size_t count) {
    double *values = count > 0 ? ARENA_ARRAY(arena, double, count *list.dimension) : NULL, *next = values;
    if (values == NULL) return NULL;
    for (const one_region *each = list.regions; each != list.regions + list.count; each++) {
        if (each->kind != kind) continue;
        size_t numbers = (kind == REGION_POLYGON ? each->vertex_count : 1) * list.dimension;
        memcpy(next, extents ? each->extent : each->points, numbers * sizeof *next);
        next += numbers;
    }
    return points_pack(arena, values, count, list.dimension, list.geo);
}

static Znear__Polygons *pack_polygons(arena *arena, region_list list, size_t count) {
    size_t vertices = 0, rings = 0, parts = 0;
    for (const one_region *each = list.regions; each != list.regions + list.count; each++) {
        vertices += each->vertex_count;
        rings += each->ring_count;
        parts += each->part_count;
    }
    Znear__Polygons made = ZNEAR__POLYGONS__INIT;
    made.vertices = pack_points(arena, list, REGION_POLYGON, false, vertices);
    made.ring_ends = ARENA_ARRAY(arena, uint64_t, rings);
    made.part_ends = ARENA_ARRAY(arena, uint64_t, parts);
    made.region_ends = ARENA_ARRAY(arena, uint64_t, count);
    vertices = 0;
    for (const one_region *each = list.regions; !arena->failed && each != list.regions + list.count; each++) {
        if (each->kind != REGION_POLYGON) continue;
        for (size_t i = 0; i < each->part_count; i++)
            made.part_ends[made.n_part_ends++] = made.n_ring_ends + each->part_ends[i];
        for (size_t i = 0; i < each->ring_count; i++)
            made.ring_ends[made.n_ring_ends++] = vertices + each->ring_ends[i];
        made.region_ends[made.n_region_ends++] = made.n_part_ends;
        vertices += each->vertex_count;
    }
    return arena_copy(arena, &made, sizeof made);
}

Znear__Regions *region_list_pack(arena *arena, region_list list) {
    size_t counts[REGION_POLYGON + 1] = {0};
    uint8_t *shapes = arena_allocate(arena, list.count);
    if (shapes == NULL) return NULL;
    for (size_t i = 0; i < list.count; i++) {
        shapes[i] = (uint8_t)list.regions[i].kind;
        counts[shapes[i]]++;
    }
    Znear__Regions made = ZNEAR__REGIONS__INIT;
    if (list.count > 0 && counts[shapes[0]] < list.count) made.shapes = binary_of(shapes, list.count);
    made.centres = pack_points(arena, list, REGION_BALL, false, counts[REGION_BALL]);
    made.radii = ARENA_ARRAY(arena, double, counts[REGION_BALL]);
    for (size_t i = 0; made.radii != NULL && i < list.count; i++)
        if (shapes[i] == REGION_BALL) made.radii[made.n_radii++] = *list.regions[i].extent;
    made.lows = pack_points(arena, list, REGION_BOX, false, counts[REGION_BOX]);
    made.highs = pack_points(arena, list, REGION_BOX, true, counts[REGION_BOX]);
    if (counts[REGION_POLYGON] > 0) made.polygons = pack_polygons(arena, list, counts[REGION_POLYGON]);
    return arena->failed ? NULL : arena_copy(arena, &made, sizeof made);
}
