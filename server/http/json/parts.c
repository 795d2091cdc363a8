#include "http/json/parts.h"

#include "geojson.h"
#include "region_list.h"

argument list_of_one(argument value) {
    if (value.value == NULL) return value;
    json_t *list = json_array();
    json_array_append(list, value.value);
    return (argument){value.reader, value.name, list};
}

argument one_or_many(translation *self, const char *one, const char *many) {
    argument single = given(self, one), list = given(self, many);
    if (list.value == NULL) return list_of_one(single);
    if (single.value != NULL) REJECT(&self->reader, INVALID, "give `%s` or `%s`, not both", one, many);
    if (self->reader.from_url) REJECT(&self->reader, INVALID, "`%s` goes in the body of a POST", many);
    if (size_of(as_list(list)) == 0) REJECT(&self->reader, INVALID, "`%s` is empty", many);
    self->form.batch = true;
    return list;
}

double *read_numbers(argument list, size_t *count) {
    list = as_list(list);
    double *numbers = NEW_ARRAY(list.reader, double, *count = size_of(list));
    for (size_t i = 0; i < *count; i++) numbers[i] = as_double(item_of(list, i));
    return numbers;
}

double *read_table(argument rows, size_t *width) {
    double *numbers = NULL;
    *width = 0;
    for (size_t row = 0; row < size_of(rows); row++) {
        argument list = as_list(item_of(rows, row));
        if (row == 0) {
            *width = size_of(list);
            numbers = NEW_ARRAY(rows.reader, double, size_of(rows) * *width);
        }
        if (*width == 0) REJECT(rows.reader, INVALID, "row 0: `%s` has no numbers", rows.name);
        if (size_of(list) != *width)
            REJECT(rows.reader, INVALID, "row %zu: `%s` has %zu numbers, but in row 0 it has %zu", row, rows.name,
                   size_of(list), *width);
        for (size_t i = 0; i < *width; i++) numbers[row * *width + i] = as_double(item_of(list, i));
    }
    return numbers;
}

/* For what allocates from the arena without the reader. */
static void require_memory(translation *self) {
    const arena *arena = self->reader.arena;
    if (arena->failed && arena->lacked_memory) REJECT(&self->reader, NO_MEMORY, NO_MEMORY_MESSAGE);
    if (arena->failed) REJECT(&self->reader, LIMIT, "the request takes too much memory to decode");
}

static Znear__Points *pack_points(translation *self, const double *numbers, size_t count, size_t dimension) {
    Znear__Points *points = points_pack(self->reader.arena, numbers, count, dimension, self->geo);
    require_memory(self);
    return points;
}

Znear__Points *read_points(translation *self, argument list) {
    size_t dimension;
    const double *numbers = read_table(list, &dimension);
    if (numbers == NULL) return NULL;
    if (self->geo && dimension != 2)
        REJECT(&self->reader, INVALID, "`%s` has %zu numbers, but this index takes lat and lon", list.name, dimension);
    return pack_points(self, numbers, size_of(list), dimension);
}

ProtobufCBinaryData *read_texts(argument list) {
    ProtobufCBinaryData *texts = NEW_ARRAY(list.reader, ProtobufCBinaryData, size_of(list));
    for (size_t i = 0; i < size_of(list); i++) texts[i] = as_text(item_of(list, i));
    return texts;
}

id_lists read_ids(translation *self, argument list) {
    list = as_list(list);
    if (self->text_ids) return (id_lists){.text_count = size_of(list), .texts = read_texts(list)};
    uint64_t *numbers = NEW_ARRAY(&self->reader, uint64_t, size_of(list));
    for (size_t i = 0; i < size_of(list); i++) numbers[i] = as_id(item_of(list, i));
    return (id_lists){.number_count = size_of(list), .numbers = numbers};
}

Znear__Select *read_select(translation *self) {
    static const char *const words[] = {"point", "fields", "expiry", "stats", "blocks", "region", NULL};
    argument parts = as_list(given(self, "select")), fields = as_list(given(self, "fields"));
    if (parts.value == NULL && fields.value == NULL) return NULL;
    Znear__Select *select = NEW_MESSAGE(self, select);
    protobuf_c_boolean *flags[] = {&select->points, &select->all_fields, &select->expiry,
                                   &select->stats,  &select->blocks,     &select->regions};
    for (size_t i = 0; i < size_of(parts); i++) *flags[as_choice(item_of(parts, i), words)] = true;
    if (fields.value != NULL) select->all_fields = false;
    select->n_fields = size_of(fields);
    select->fields = read_texts(fields);
    return select;
}

static Znear__Polygons *read_polygons(translation *self, argument list) {
    if (list.value == NULL) return NULL;
    if (self->reader.from_url) REJECT(&self->reader, INVALID, "`%s` goes in the body of a POST", list.name);
    geojson_polygons sizes = {0};
    for (size_t i = 0; i < size_of(list); i++)
        if (!geojson_add_region(&sizes, item_of(list, i).value))
            REJECT(&self->reader, INVALID, "`%s`: %s", list.name, sizes.error);
    geojson_polygons found = {.geo = self->geo};
    found.vertices = NEW_ARRAY(&self->reader, double, 2 * sizes.vertex_count);
    found.ring_ends = NEW_ARRAY(&self->reader, uint64_t, sizes.ring_count);
    found.part_ends = NEW_ARRAY(&self->reader, uint64_t, sizes.part_count);
    Znear__Polygons *polygons = NEW_MESSAGE(self, polygons);
    polygons->n_region_ends = size_of(list);
    polygons->region_ends = NEW_ARRAY(&self->reader, uint64_t, size_of(list));
    for (size_t i = 0; i < size_of(list); i++) {
        geojson_add_region(&found, item_of(list, i).value);
        polygons->region_ends[i] = found.part_count;
    }
    polygons->vertices = pack_points(self, found.vertices, found.vertex_count, 2);
    polygons->n_ring_ends = found.ring_count;
    polygons->ring_ends = found.ring_ends;
    polygons->n_part_ends = found.part_count;
    polygons->part_ends = found.part_ends;
    return polygons;
}

/* Left for the end, as other unknown arguments are, it would be hidden by the refusal of a missing region. */
static void refuse_spelling(translation *self, const char *wrong, const char *right) {
    if (given(self, wrong).value != NULL)
        REJECT(&self->reader, INVALID, "`%s` is not an argument here; it is spelled `%s`", wrong, right);
}

static Znear__Regions *read_shapes(translation *self) {
    refuse_spelling(self, "center", "centre");
    refuse_spelling(self, "centers", "centres");
    Znear__Regions *regions = NEW_MESSAGE(self, regions);
    regions->centres = read_points(self, one_or_many(self, "centre", "centres"));
    regions->radii = read_numbers(one_or_many(self, "radius", "radii"), &regions->n_radii);
    regions->lows = read_points(self, one_or_many(self, "low", "lows"));
    regions->highs = read_points(self, one_or_many(self, "high", "highs"));
    regions->polygons = read_polygons(self, one_or_many(self, "polygon", "polygons"));
    regions->outside = as_bool(given(self, "outside"));
    return regions;
}

static Znear__Regions *unless_empty(Znear__Regions *regions) {
    return protobuf_c_message_get_packed_size(&regions->base) > 0 ? regions : NULL;
}

Znear__Regions *read_regions(translation *self) {
    Znear__Regions *regions = read_shapes(self);
    regions->eps = as_double(given(self, "eps"));
    return unless_empty(regions);
}

Znear__Regions *read_confine(translation *self) {
    bool batch = self->form.batch;
    Znear__Regions *region = read_shapes(self);
    self->form.batch = batch;
    return unless_empty(region);
}

static region_list read_zone_region(translation *self, json_t *object, size_t row) {
    json_t *outer = self->arguments;
    self->arguments = object;
    const Znear__Regions *message = read_regions(self);
    self->arguments = outer;
    refuse_leftovers(&self->reader, object);
    region_list only;
    const char *fault = region_list_unpack(self->reader.arena, message, &only);
    require_memory(self);
    if (fault == NULL && (only.count != 1 || message->outside || message->eps != 0))
        fault = "it has a `centre` and a `radius`, a `low` and a `high`, or a `polygon`";
    if (fault != NULL) REJECT(&self->reader, INVALID, "row %zu: `region`: %s", row, fault);
    return only;
}

Znear__Regions *read_zone_regions(translation *self, argument list) {
    if (size_of(list) == 0) return NULL;
    region_list all = {NEW_ARRAY(&self->reader, one_region, size_of(list)), size_of(list), .geo = self->geo};
    for (size_t row = 0; row < all.count; row++) {
        region_list only = read_zone_region(self, as_object(item_of(list, row)), row);
        if (row > 0 && only.dimension != all.dimension)
            REJECT(&self->reader, INVALID, "row %zu: the regions differ in dimension", row);
        all.regions[row] = *only.regions;
        all.dimension = only.dimension;
    }
    Znear__Regions *packed = region_list_pack(self->reader.arena, all);
    require_memory(self);
    return packed;
}
