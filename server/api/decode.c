#include "api/decode.h"

#include "api/zone_regions.h"

_Static_assert((int)ZNEAR__TUNING__VARIANT__RANDOM_AXIS == ZNEAR_RANDOM_AXIS &&
                   (int)ZNEAR__ROWS__GUARANTEE__EDGE == ZNEAR_EDGE && (int)ZNEAR__CONFIG__METRIC__GEO == ZNEAR_GEO &&
                   (int)ZNEAR__CONFIG__METRIC__DOT == ZNEAR_DOT && (int)ZNEAR__TYPE__TEXT == ZNEAR_TEXT &&
                   (int)ZNEAR__CONFIG__PRECISION__SINGLE == ZNEAR_SINGLE_PRECISION &&
                   (int)ZNEAR__CHANGE__ACTION__DELETE_WHERE == ZNEAR_DELETE_WHERE &&
                   (int)ZNEAR__CHANGE__ACTION__UPSERT == ZNEAR_UPSERT,
               "the protocol numbers these as the engine does");

static bool out_of_room(decoder *decoder) {
    return refuse_decoding(decoder->arena, decoder->error);
}

static bool within_rows(decoder *decoder, size_t count) {
    return count <= MAX_ROWS || FAIL(decoder->error, LIMIT, "%zu rows are given; the limit is %d", count, MAX_ROWS);
}

static bool note_space(decoder *decoder, size_t dimension, bool geo) {
    if (dimension > UINT16_MAX)
        return FAIL(decoder->error, INVALID, "a point has %zu coordinates; is `dimension` missing?", dimension);
    if (decoder->dimension != 0 && (decoder->dimension != dimension || decoder->geo != geo))
        return FAIL(decoder->error, INVALID, "the request's points differ in dimension");
    decoder->dimension = dimension;
    decoder->geo = geo;
    return true;
}

bool decode_points(decoder *decoder, const Znear__Points *points, const double **values, size_t *count) {
    point_list list;
    if (!points_unpack(decoder->arena, points, &list)) {
        if (decoder->arena->failed) return out_of_room(decoder);
        return FAIL(decoder->error, INVALID,
                    "give as many lon as lat, or else either coordinates or floats, in a multiple of the dimension");
    }
    *values = list.values;
    *count = list.count;
    return list.count == 0 || (note_space(decoder, list.dimension, list.geo) && within_rows(decoder, list.count));
}

static bool decode_texts(decoder *decoder, const ProtobufCBinaryData *given, size_t count, const znear_text **out) {
    znear_text *texts = count > 0 ? ARENA_ARRAY(decoder->arena, znear_text, count) : NULL;
    if (texts == NULL && count > 0) return out_of_room(decoder);
    for (size_t i = 0; i < count; i++) texts[i] = text_of_binary(given[i]);
    *out = texts;
    return true;
}

bool decode_ids(decoder *decoder, const uint64_t *numbers, size_t number_count, const ProtobufCBinaryData *texts,
                size_t text_count, znear_ids *ids, size_t *count) {
    if (number_count > 0 && text_count > 0) return FAIL(decoder->error, INVALID, "give ids or text_ids, not both");
    *count = number_count + text_count;
    ids->numbers = number_count > 0 ? numbers : NULL;
    return within_rows(decoder, *count) && decode_texts(decoder, texts, text_count, &ids->texts);
}

static bool decode_list(decoder *decoder, const Znear__ValueList *given, const znear_list **out) {
    if ((given->n_ints > 0) + (given->n_uints > 0) + (given->n_doubles > 0) + (given->n_texts > 0) > 1)
        return FAIL(decoder->error, INVALID, "a list has just one of ints, uints, doubles and texts");
    znear_list *list = ARENA_ARRAY(decoder->arena, znear_list, 1);
    if (list == NULL) return out_of_room(decoder);
    *list = (znear_list){ZNEAR_NULL};
    if (given->n_ints > 0) *list = (znear_list){ZNEAR_INT, given->n_ints, .ints = given->ints};
    if (given->n_uints > 0) *list = (znear_list){ZNEAR_UINT, given->n_uints, .uints = given->uints};
    if (given->n_doubles > 0) *list = (znear_list){ZNEAR_DOUBLE, given->n_doubles, .doubles = given->doubles};
    if (given->n_texts > 0) *list = (znear_list){ZNEAR_TEXT, given->n_texts};
    *out = list;
    return decode_texts(decoder, given->texts, given->n_texts, &list->texts);
}

static bool decode_value(decoder *decoder, const Znear__Value *given, znear_value *value) {
    switch (given->value_case) {
    case ZNEAR__VALUE__VALUE_INTEGER: *value = (znear_value){ZNEAR_INT, .integer = given->integer}; break;
    case ZNEAR__VALUE__VALUE_REAL: *value = (znear_value){ZNEAR_DOUBLE, .real = given->real}; break;
    case ZNEAR__VALUE__VALUE_TEXT: *value = (znear_value){ZNEAR_TEXT, .text = text_of_binary(given->text)}; break;
    case ZNEAR__VALUE__VALUE_UNSIGNED_INTEGER:
        *value = (znear_value){ZNEAR_UINT, .unsigned_integer = given->unsigned_integer};
        break;
    case ZNEAR__VALUE__VALUE_LIST:
        *value = (znear_value){ZNEAR_LIST};
        return decode_list(decoder, given->list, &value->list);
    default: *value = (znear_value){ZNEAR_NULL};
    }
    return true;
}

bool decode_filter(decoder *decoder, const Znear__Filter *given, znear_filter *filter) {
    if (given == NULL) return true;
    if (given->n_parameters > ZNEAR_MAX_FILTER_TESTS)
        return FAIL(decoder->error, LIMIT, "a filter has at most %d parameters", ZNEAR_MAX_FILTER_TESTS);
    znear_value *values = ARENA_ARRAY(decoder->arena, znear_value, given->n_parameters);
    if (values == NULL) return out_of_room(decoder);
    size_t listed = 0;
    for (size_t i = 0; i < given->n_parameters; i++) {
        if (!decode_value(decoder, given->parameters[i], &values[i])) return false;
        if (values[i].type == ZNEAR_LIST) listed += values[i].list->count;
    }
    if (listed > ZNEAR_MAX_LIST_VALUES) /* The engine checks this too, but a cluster logs a write first. */
        return FAIL(decoder->error, LIMIT, "a filter's lists have at most %d values", ZNEAR_MAX_LIST_VALUES);
    *filter = (znear_filter){text_of_binary(given->expression), values, given->n_parameters};
    return true;
}

bool decode_select(decoder *decoder, const Znear__Select *given, znear_select *select) {
    select->max_bytes = MAX_FRAME_BYTES - MAX_FRAME_BYTES / 8; /* The rest is for counts, tags and lengths. */
    if (given == NULL) return true;
    select->points = given->points;
    select->expiry = given->expiry;
    select->all_fields = given->all_fields;
    select->blocks = given->blocks;
    select->regions = given->regions;
    select->field_count = given->n_fields;
    return decode_texts(decoder, given->fields, given->n_fields, &select->fields);
}

static bool decode_balls(decoder *decoder, const Znear__Regions *given, znear_regions *regions) {
    if (given->centres == NULL) return FAIL(decoder->error, INVALID, "a radius needs its centre");
    regions->shape = ZNEAR_BALL;
    regions->radii = given->radii;
    if (!decode_points(decoder, given->centres, &regions->centres, &regions->count)) return false;
    if (given->n_radii == regions->count) return true;
    if (given->n_radii != 1) return FAIL(decoder->error, INVALID, "give one radius, or one for each centre");
    double *radii = ARENA_ARRAY(decoder->arena, double, regions->count);
    if (radii == NULL) return out_of_room(decoder);
    for (size_t i = 0; i < regions->count; i++) radii[i] = given->radii[0];
    regions->radii = radii;
    return true;
}

/* A list that is left out has one item, which holds all `total` members. */
static bool decode_ends(decoder *decoder, const uint64_t *given, size_t count, uint64_t total, const uint64_t **ends) {
    *ends = count > 0 ? given : arena_copy(decoder->arena, &total, sizeof total);
    return *ends != NULL || out_of_room(decoder);
}

static bool decode_polygons(decoder *decoder, const Znear__Polygons *given, znear_regions *regions) {
    const Znear__Points *vertices = given->vertices;
    znear_polygons *polygons = &regions->polygons;
    size_t count = vertices == NULL ? 0 : MAX(vertices->n_lat, MAX(vertices->n_coordinates, vertices->n_floats) / 2);
    if (count == 0) return FAIL(decoder->error, INVALID, "a polygon needs vertices");
    if (count > ZNEAR_MAX_VERTICES)
        return FAIL(decoder->error, LIMIT, "the polygons have %zu vertices; the limit is %d", count,
                    ZNEAR_MAX_VERTICES);
    if (!decode_points(decoder, vertices, &polygons->vertices, &count)) return false;
    regions->shape = ZNEAR_POLYGON;
    regions->count = MAX(given->n_region_ends, 1);
    polygons->vertex_count = count;
    polygons->ring_count = MAX(given->n_ring_ends, 1);
    polygons->part_count = MAX(given->n_part_ends, 1);
    return within_rows(decoder, regions->count) &&
           decode_ends(decoder, given->ring_ends, given->n_ring_ends, count, &polygons->ring_ends) &&
           decode_ends(decoder, given->part_ends, given->n_part_ends, polygons->ring_count, &polygons->part_ends) &&
           decode_ends(decoder, given->region_ends, given->n_region_ends, polygons->part_count, &polygons->region_ends);
}

bool decode_regions(decoder *decoder, const Znear__Regions *given, znear_regions *regions) {
    if (given == NULL) return true;
    bool balls = given->centres != NULL || given->n_radii > 0, boxes = given->lows != NULL || given->highs != NULL;
    regions->outside = given->outside;
    regions->eps = given->eps;
    if (given->shapes.len > 0) return FAIL(decoder->error, INVALID, "only the regions of zones take `shapes`");
    if (balls && boxes) return FAIL(decoder->error, INVALID, "give balls or boxes, not both");
    if (given->polygons != NULL && (balls || boxes))
        return FAIL(decoder->error, INVALID, "give polygons without balls or boxes");
    if (given->polygons != NULL) return decode_polygons(decoder, given->polygons, regions);
    if (balls) return decode_balls(decoder, given, regions);
    if (!boxes) return true;
    size_t highs;
    regions->shape = ZNEAR_BOX;
    return decode_points(decoder, given->lows, &regions->lows, &regions->count) &&
           decode_points(decoder, given->highs, &regions->highs, &highs) &&
           (highs == regions->count || FAIL(decoder->error, INVALID, "give as many highs as lows"));
}

/* Sets *count to 0 if there are none. */
static bool decode_row_regions(decoder *decoder, const Znear__Regions *given, znear_change *change, size_t *count) {
    region_list list;
    const char *fault = region_list_unpack(decoder->arena, given, &list);
    *count = list.count;
    if (decoder->arena->failed) return out_of_room(decoder);
    if (fault != NULL) return FAIL(decoder->error, INVALID, "%s", fault);
    if (given != NULL && (given->outside || given->eps != 0))
        return FAIL(decoder->error, INVALID, "only a delete by region takes `outside`, and no write takes eps");
    if (list.count == 0) return true;
    if (!within_rows(decoder, list.count) || !note_space(decoder, list.dimension, list.geo)) return false;
    znear_regions *regions = ARENA_ARRAY(decoder->arena, znear_regions, list.count);
    if (regions == NULL) return out_of_room(decoder);
    for (size_t row = 0; row < list.count; row++) regions[row] = region_for_engine(&list.regions[row]);
    change->row_regions = regions;
    return true;
}

static bool decode_column(decoder *decoder, const Znear__Column *given, size_t rows, znear_column *column) {
    *column = (znear_column){.name = text_of_binary(given->name)};
    size_t values = given->n_ints + given->n_doubles + given->n_texts;
    if (values == 0) return true;
    if (values != rows || MAX(given->n_ints, MAX(given->n_doubles, given->n_texts)) != rows ||
        (given->absent.len != 0 && given->absent.len != rows))
        return FAIL(decoder->error, INVALID, "field '%.*s' needs one list, with a value for each of the %zu rows",
                    TEXT_ARGS(column->name), rows);
    column->type = given->n_ints > 0 ? ZNEAR_INT : given->n_doubles > 0 ? ZNEAR_DOUBLE : ZNEAR_TEXT;
    column->ints = given->ints;
    column->doubles = given->doubles;
    column->absent = given->absent.len > 0 ? given->absent.data : NULL;
    return decode_texts(decoder, given->texts, given->n_texts, &column->texts);
}

static bool decode_columns(decoder *decoder, const Znear__Change *given, znear_change *change) {
    if (given->n_columns == 0) return true;
    if (given->n_columns > ZNEAR_MAX_FIELDS)
        return FAIL(decoder->error, LIMIT, "an index has at most %d fields", ZNEAR_MAX_FIELDS);
    znear_column *columns = ARENA_ARRAY(decoder->arena, znear_column, given->n_columns);
    if (columns == NULL) return out_of_room(decoder);
    for (size_t i = 0; i < given->n_columns; i++)
        if (!decode_column(decoder, given->columns[i], change->count, &columns[i])) return false;
    change->columns = columns;
    change->column_count = given->n_columns;
    return true;
}

bool decode_change(decoder *decoder, const Znear__Change *given, znear_change *change) {
    *change = (znear_change){
        .action = (znear_action)given->action,
        .ttl_ms = (int64_t)MIN(given->ttl_ms, (uint64_t)INT64_MAX),
        .expires_at = given->n_expires_at > 0 ? given->expires_at : NULL,
        .if_absent = given->if_absent,
        .if_newer = text_of_binary(given->if_newer),
    };
    bool deletes = znear_action_deletes(change->action);
    size_t ids, points, positions = 0, zones = 0;
    if (!decode_ids(decoder, given->ids, given->n_ids, given->text_ids, given->n_text_ids, &change->ids, &ids) ||
        !decode_points(decoder, given->points, &change->points, &points) ||
        (given->if_at != NULL && !decode_points(decoder, given->if_at, &change->if_at, &positions)) ||
        (!deletes && !decode_row_regions(decoder, given->regions, change, &zones)))
        return false;
    change->count = MAX(MAX(ids, points), zones);
    if (zones != 0 && (points != 0 || (ids != 0 && ids != zones)))
        return FAIL(decoder->error, INVALID,
                    "only a delete by region takes regions, or zones, which have one each and no points");
    if (ids != 0 && points != 0 && ids != points)
        return FAIL(decoder->error, INVALID, "a change has %zu ids, but %zu points", ids, points);
    if (given->if_at != NULL && positions != change->count)
        return FAIL(decoder->error, INVALID, "a change has %zu rows, but %zu positions in if_at", change->count,
                    positions);
    if (given->n_expires_at != 0 && given->n_expires_at != change->count)
        return FAIL(decoder->error, INVALID, "a change has %zu rows, but %zu expiry times", change->count,
                    given->n_expires_at);
    return decode_columns(decoder, given, change) && decode_filter(decoder, given->where, &change->where) &&
           (!deletes || decode_regions(decoder, given->regions, &change->regions));
}

static bool is_plain_search(const Znear__Nearest *query) {
    return query->origin_case == ZNEAR__NEAREST__ORIGIN__NOT_SET && query->eps == 0 && query->recall == 0 &&
           query->checks == 0 && !query->paged && query->after.len == 0 &&
           (query->select == NULL || !query->select->blocks);
}

/* The reply must fit its frame, since by then the points are claimed. */
static bool limit_claim(decoder *decoder, znear_claim_request *claim) {
    enum { MOST_CLAIMED = 16384, MOST_BYTES = MAX_FRAME_BYTES / 8 };

    size_t row_bytes = 0;
    for (size_t i = 0; i < claim->column_count; i++) {
        const znear_column *each = &claim->columns[i];
        row_bytes += sizeof(znear_text) + (each->type == ZNEAR_TEXT ? each->texts[0].size : 0);
    }
    claim->select.max_bytes = MOST_BYTES;
    if (claim->k > MOST_CLAIMED) return FAIL(decoder->error, LIMIT, "a claim takes at most %d points", MOST_CLAIMED);
    return claim->k * row_bytes <= MOST_BYTES ||
           FAIL(decoder->error, LIMIT, "a claim sets at most %d bytes in all", MOST_BYTES);
}

bool decode_claim(decoder *decoder, const Znear__Claim *given, znear_claim_request *claim) {
    const Znear__Nearest *query = given->query;
    size_t points = 0;
    *claim = (znear_claim_request){0};
    if (query != NULL && !decode_points(decoder, query->points, &claim->point, &points)) return false;
    if (points != 1 || !is_plain_search(query))
        return FAIL(decoder->error, INVALID, "a claim searches exactly, from one point, with no pages or blocks");
    if (given->n_expires_at > 1) return FAIL(decoder->error, INVALID, "a claim has one expiry time");
    if (given->n_columns == 0 && given->ttl_ms == 0 && given->n_expires_at == 0)
        return FAIL(decoder->error, INVALID, "a claim must set a field or an expiry");
    znear_change row = {.count = 1};
    if (!decode_columns(decoder, &(Znear__Change){.n_columns = given->n_columns, .columns = given->columns}, &row))
        return false;
    claim->k = MAX(query->k, 1);
    claim->capped = query->cap_case == ZNEAR__NEAREST__CAP_WITHIN;
    claim->within = claim->capped ? query->within : 0;
    claim->columns = row.columns;
    claim->column_count = row.column_count;
    claim->ttl_ms = (int64_t)MIN(given->ttl_ms, (uint64_t)INT64_MAX);
    claim->expires_at = given->n_expires_at > 0 ? given->expires_at : NULL;
    return decode_filter(decoder, query->where, &claim->where) &&
           decode_regions(decoder, query->region, &claim->region) &&
           decode_select(decoder, query->select, &claim->select) && limit_claim(decoder, claim);
}

static int as_int(uint32_t number) {
    return (int)MIN(number, (uint32_t)INT32_MAX);
}

/* The log says which, so that a later default changes nothing. */
static const char *default_kind(const Znear__Config *given) {
    return given->metric == ZNEAR__CONFIG__METRIC__DOT ? "auto" : znear_default_kind(as_int(given->dimension));
}

static bool check_field_count(decoder *decoder, size_t count) {
    return count <= ZNEAR_MAX_FIELDS || FAIL(decoder->error, LIMIT, "an index has at most %d fields", ZNEAR_MAX_FIELDS);
}

/* NULL if the arena has failed. */
static const znear_field *decode_fields(decoder *decoder, Znear__Field *const *given, size_t count) {
    znear_field *fields = ARENA_ARRAY(decoder->arena, znear_field, count);
    for (size_t i = 0; fields != NULL && i < count; i++)
        fields[i] = (znear_field){text_of_binary(given[i]->name), (znear_type)given[i]->type, given[i]->indexed};
    return fields;
}

bool decode_alteration(decoder *decoder, const Znear__Alter *given, znear_alteration *alteration) {
    if (!check_field_count(decoder, MAX(given->n_fields, given->n_drop_fields + given->n_rename_fields))) return false;
    const znear_field *fields = decode_fields(decoder, given->fields, given->n_fields);
    znear_text *drops = ARENA_ARRAY(decoder->arena, znear_text, given->n_drop_fields);
    znear_field_rename *renames = ARENA_ARRAY(decoder->arena, znear_field_rename, given->n_rename_fields);
    if (fields == NULL || drops == NULL || renames == NULL) return out_of_room(decoder);
    for (size_t i = 0; i < given->n_drop_fields; i++) drops[i] = text_of_binary(given->drop_fields[i]);
    for (size_t i = 0; i < given->n_rename_fields; i++) {
        const Znear__FieldRename *rename = given->rename_fields[i];
        renames[i] = (znear_field_rename){text_of_binary(rename->name), text_of_binary(rename->to)};
    }
    *alteration =
        (znear_alteration){fields, given->n_fields, drops, given->n_drop_fields, renames, given->n_rename_fields};
    return true;
}

bool decode_config(decoder *decoder, const Znear__Config *given, znear_config *config) {
    if (!check_field_count(decoder, given->n_fields)) return false;
    const znear_field *fields = decode_fields(decoder, given->fields, given->n_fields);
    char *kind = ARENA_ARRAY(decoder->arena, char, given->kind.len + 1);
    if (fields == NULL || kind == NULL) return out_of_room(decoder);
    for (size_t i = 0; i < given->kind.len; i++) kind[i] = (char)(given->kind.data[i] != 0 ? given->kind.data[i] : '?');
    kind[given->kind.len] = '\0';
    *config = (znear_config){
        .dimension = as_int(given->dimension),
        .metric = (znear_metric)given->metric,
        .p = given->p,
        .kind = *kind != '\0' ? kind : default_kind(given),
        .text_ids = given->text_ids,
        .fields = fields,
        .field_count = given->n_fields,
        .precision = (znear_precision)given->precision,
        .zones = given->zones,
    };
    const Znear__Tuning *tuning = given->tuning;
    if (tuning != NULL)
        config->tuning = (znear_tuning){tuning->eps, as_int(tuning->facets), as_int(tuning->trees),
                                        (znear_variant)tuning->variant, tuning->recall};
    return true;
}
