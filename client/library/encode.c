#include "encode.h"

static bool has_values(znear_client_points points) {
    return points.values != NULL || points.floats != NULL;
}

status check_points(znear_client_points points) {
    if (!has_values(points) && points.count == 0) return ZNEAR_CLIENT_OK;
    bool whole =
        has_values(points) && (points.geo ? points.dimension == 0 || points.dimension == 2 : points.dimension > 0);
    return whole ? ZNEAR_CLIENT_OK : FAIL(INVALID, "points need their values, and either a dimension or `geo`");
}

static bool list_is_whole(const znear_client_value_list *list) {
    if (list == NULL) return false;
    if (list->count == 0) return true;
    switch (list->type) {
    case ZNEAR_CLIENT_INT: return list->ints != NULL;
    case ZNEAR_CLIENT_UINT: return list->uints != NULL;
    case ZNEAR_CLIENT_DOUBLE: return list->doubles != NULL;
    case ZNEAR_CLIENT_TEXT: return list->texts != NULL;
    default: return false;
    }
}

status check_filter(const znear_client_filter *filter) {
    for (size_t i = 0; filter->expression != NULL && i < filter->parameter_count; i++)
        if (filter->parameters[i].type == ZNEAR_CLIENT_LIST && !list_is_whole(filter->parameters[i].list))
            return FAIL(INVALID, "the list $%zu needs a type, and the array that its type names", i + 1);
    return ZNEAR_CLIENT_OK;
}

status check_regions(const znear_client_regions *regions) {
    const znear_client_polygons *polygons = &regions->polygons;
    if ((polygons->ring_count > 0) != (polygons->ring_ends != NULL) ||
        (polygons->part_count > 0) != (polygons->part_ends != NULL) ||
        (polygons->region_count > 0) != (polygons->region_ends != NULL))
        return FAIL(INVALID, "each list of a polygon's ends needs both its array and its count");
    TRY(check_points(polygons->vertices));
    TRY(check_points(regions->centres));
    TRY(check_points(regions->lows));
    return check_points(regions->highs);
}

status check_query(const znear_client_query *query) {
    bool has_id = query->from_id.numbers != NULL || query->from_id.texts != NULL;
    if (query->from_id.count != has_id) return FAIL(INVALID, "a search starts from one id, with a count of 1");
    TRY(check_filter(&query->where));
    TRY(check_regions(&query->region));
    return check_points(query->from);
}

status check_range(const znear_client_range *range) {
    if (range->zones != NULL && *range->zones == '\0') return FAIL(INVALID, "the name of the zone set is empty");
    TRY(check_filter(&range->where));
    TRY(check_filter(&range->zones_where));
    return check_regions(&range->regions);
}

status check_total(const znear_client_range *range, znear_client_aggregate aggregate) {
    if (aggregate < ZNEAR_CLIENT_COUNT) return FAIL(INVALID, "a total needs an aggregate, such as ZNEAR_CLIENT_COUNT");
    return check_range(range);
}

/* A watch of the nearest, as the search that it stands for. */
static znear_client_query search_of(const znear_client_watch_query *query) {
    return (znear_client_query){
        query->point,          query->near_id,         query->k, .capped = query->capped, .within = query->within,
        .where = query->where, .select = query->select};
}

status check_watch(const znear_client_watch_query *query) {
    if (query->zones != NULL && *query->zones == '\0') return FAIL(INVALID, "a zone set's name must not be empty");
    znear_client_query search = search_of(query);
    TRY(check_query(&search));
    return check_regions(&query->region);
}

status check_change(const znear_client_change *change) {
    if ((change->ids.numbers != NULL || change->ids.texts != NULL) != (change->ids.count > 0) &&
        change_rows(change) > 0)
        return FAIL(INVALID, "ids need both their values and their count");
    if (change->ids.count > 0 && change->points.count > 0 && change->ids.count != change->points.count)
        return FAIL(INVALID, "a change has %zu ids, but %zu points", change->ids.count, change->points.count);
    if (change->if_at.count > 0 && change->if_at.count != change->ids.count)
        return FAIL(INVALID, "a change has %zu ids, but %zu positions in if_at", change->ids.count,
                    change->if_at.count);
    TRY(check_points(change->points));
    TRY(check_points(change->if_at));
    if (change->row_regions != NULL &&
        (change->ids.count == 0 || regions_count(&change->regions) > 0 || change->action == ZNEAR_CLIENT_DELETE_WHERE))
        return FAIL(INVALID, "row_regions needs ids, and takes the place of regions");
    if (change->row_regions != NULL) TRY(check_row_regions(change->row_regions, change->ids.count));
    TRY(check_filter(&change->where));
    return check_regions(&change->regions);
}

/* For the parts of the protocol that take no floats. NULL with arena->failed. */
static const double *values_as_doubles(znear_client_points points, arena *arena) {
    return points.floats != NULL ? floats_widen(arena, points.floats, points.count * points_dimension(points))
                                 : points.values;
}

static Znear__Points *encode_floats(znear_client_points points, arena *arena) {
    Znear__Points made = ZNEAR__POINTS__INIT;
    made.dimension = (uint32_t)points.dimension;
    made.n_floats = points.count * points.dimension;
    made.floats = (float *)points.floats;
    return arena_copy(arena, &made, sizeof made);
}

/* An empty batch of points is still sent, since no regions at all would mean everywhere. */
Znear__Points *encode_points(znear_client_points points, arena *arena) {
    if (!has_values(points) && points.dimension == 0 && !points.geo) return NULL;
    if (points.floats != NULL && !points.geo) return encode_floats(points, arena);
    const double *values = values_as_doubles(points, arena);
    return arena->failed ? NULL : points_pack(arena, values, points.count, points_dimension(points), points.geo);
}

static ProtobufCBinaryData binary_of_text(znear_client_text text) {
    return binary_of(text.bytes, text.size);
}

static ProtobufCBinaryData *encode_texts(const znear_client_text *texts, size_t count, arena *arena) {
    ProtobufCBinaryData *encoded = ARENA_ARRAY(arena, ProtobufCBinaryData, count);
    for (size_t i = 0; encoded != NULL && i < count; i++) encoded[i] = binary_of_text(texts[i]);
    return encoded;
}

/* Sets the ids of a Change or a Get, whose members have the same names. */
#define ENCODE_IDS(message, given, arena)                                                                              \
    do {                                                                                                               \
        if ((given).numbers != NULL) {                                                                                 \
            (message)->n_ids = (given).count;                                                                          \
            (message)->ids = (uint64_t *)(given).numbers;                                                              \
        }                                                                                                              \
        if ((given).texts != NULL) {                                                                                   \
            (message)->n_text_ids = (given).count;                                                                     \
            (message)->text_ids = encode_texts((given).texts, (given).count, arena);                                   \
        }                                                                                                              \
    } while (0)

static Znear__ValueList *encode_list(const znear_client_value_list *list, arena *arena) {
    Znear__ValueList *encoded = NEW_MESSAGE(arena, ValueList, VALUE_LIST);
    if (encoded == NULL || list->count == 0) return encoded;
    if (list->type == ZNEAR_CLIENT_INT) {
        encoded->n_ints = list->count;
        encoded->ints = (int64_t *)list->ints;
    } else if (list->type == ZNEAR_CLIENT_UINT) {
        encoded->n_uints = list->count;
        encoded->uints = (uint64_t *)list->uints;
    } else if (list->type == ZNEAR_CLIENT_DOUBLE) {
        encoded->n_doubles = list->count;
        encoded->doubles = (double *)list->doubles;
    } else {
        encoded->n_texts = list->count;
        encoded->texts = encode_texts(list->texts, list->count, arena);
    }
    return encoded;
}

static Znear__Value *encode_value(const znear_client_value *value, arena *arena) {
    Znear__Value *encoded = NEW_MESSAGE(arena, Value, VALUE);
    if (encoded == NULL) return NULL;
    if (value->type == ZNEAR_CLIENT_INT) {
        encoded->value_case = ZNEAR__VALUE__VALUE_INTEGER;
        encoded->integer = value->integer;
    }
    if (value->type == ZNEAR_CLIENT_DOUBLE) {
        encoded->value_case = ZNEAR__VALUE__VALUE_REAL;
        encoded->real = value->real;
    }
    if (value->type == ZNEAR_CLIENT_TEXT) {
        encoded->value_case = ZNEAR__VALUE__VALUE_TEXT;
        encoded->text = binary_of_text(value->text);
    }
    if (value->type == ZNEAR_CLIENT_UINT) {
        encoded->value_case = ZNEAR__VALUE__VALUE_UNSIGNED_INTEGER;
        encoded->unsigned_integer = value->unsigned_integer;
    }
    if (value->type == ZNEAR_CLIENT_LIST) {
        encoded->value_case = ZNEAR__VALUE__VALUE_LIST;
        encoded->list = encode_list(value->list, arena);
    }
    return encoded;
}

static Znear__Filter *encode_filter(const znear_client_filter *filter, arena *arena) {
    Znear__Filter *encoded = filter->expression != NULL ? NEW_MESSAGE(arena, Filter, FILTER) : NULL;
    if (encoded == NULL) return NULL;
    encoded->expression = binary_of_string(filter->expression);
    encoded->n_parameters = filter->parameter_count;
    encoded->parameters = ARENA_ARRAY(arena, Znear__Value *, filter->parameter_count);
    for (size_t i = 0; !arena->failed && i < filter->parameter_count; i++)
        encoded->parameters[i] = encode_value(&filter->parameters[i], arena);
    return encoded;
}

static Znear__Select *encode_select(const znear_client_select *select, arena *arena) {
    Znear__Select *encoded = NEW_MESSAGE(arena, Select, SELECT);
    if (encoded == NULL) return NULL;
    encoded->points = select->points;
    encoded->all_fields = select->all_fields;
    encoded->expiry = select->expiry;
    encoded->stats = select->stats;
    encoded->floats = select->floats;
    encoded->regions = select->regions;
    encoded->n_fields = select->field_count;
    encoded->fields = ARENA_ARRAY(arena, ProtobufCBinaryData, select->field_count);
    for (size_t i = 0; !arena->failed && i < select->field_count; i++)
        encoded->fields[i] = binary_of_string(select->fields[i]);
    return encoded;
}

static Znear__Select *encode_select_if_any(const znear_client_select *select, arena *arena) {
    bool any = select->points || select->all_fields || select->expiry || select->stats || select->regions ||
               select->field_count > 0;
    return any ? encode_select(select, arena) : NULL;
}

static Znear__Polygons *encode_polygons(const znear_client_polygons *polygons, arena *arena) {
    Znear__Polygons made = ZNEAR__POLYGONS__INIT;
    made.vertices = encode_points(polygons->vertices, arena);
    made.n_ring_ends = polygons->ring_count;
    made.ring_ends = (uint64_t *)polygons->ring_ends;
    made.n_part_ends = polygons->part_count;
    made.part_ends = (uint64_t *)polygons->part_ends;
    made.n_region_ends = polygons->region_count;
    made.region_ends = (uint64_t *)polygons->region_ends;
    bool any = made.vertices != NULL || made.n_ring_ends > 0 || made.n_part_ends > 0 || made.n_region_ends > 0;
    return any ? arena_copy(arena, &made, sizeof made) : NULL;
}

Znear__Regions *encode_regions(const znear_client_regions *regions, arena *arena) {
    Znear__Regions made = ZNEAR__REGIONS__INIT;
    made.centres = encode_points(regions->centres, arena);
    made.lows = encode_points(regions->lows, arena);
    made.highs = encode_points(regions->highs, arena);
    made.polygons = encode_polygons(&regions->polygons, arena);
    made.outside = regions->outside;
    made.eps = regions->eps;
    if (regions->radii != NULL) {
        made.n_radii = made.centres != NULL ? regions->centres.count : 1;
        made.radii = (double *)regions->radii;
    } else if (made.centres != NULL || regions->radius != 0) {
        made.n_radii = 1;
        made.radii = arena_copy(arena, &regions->radius, sizeof regions->radius); /* `regions` may be a temporary. */
    }
    bool any = made.centres != NULL || made.n_radii > 0 || made.lows != NULL || made.highs != NULL ||
               made.polygons != NULL || made.outside || made.eps != 0;
    return any ? arena_copy(arena, &made, sizeof made) : NULL;
}

static Znear__Tuning *encode_tuning(const znear_client_tuning *tuning, arena *arena) {
    Znear__Tuning made = ZNEAR__TUNING__INIT;
    made.eps = tuning->eps;
    made.facets = tuning->facets;
    made.trees = tuning->trees;
    made.variant = (Znear__Tuning__Variant)tuning->variant;
    made.recall = tuning->recall;
    return arena_copy(arena, &made, sizeof made);
}

static Znear__Field **encode_fields(const znear_client_field *fields, size_t count, arena *arena) {
    Znear__Field **encoded = ARENA_ARRAY(arena, Znear__Field *, count);
    for (size_t i = 0; !arena->failed && i < count; i++) {
        Znear__Field field = ZNEAR__FIELD__INIT;
        field.name = binary_of_string(fields[i].name);
        field.type = (Znear__Type)fields[i].type;
        field.indexed = fields[i].indexed;
        encoded[i] = arena_copy(arena, &field, sizeof field);
    }
    return encoded;
}

Znear__Alter *encode_alteration(const znear_client_alteration *alteration, arena *arena) {
    Znear__Alter *encoded = NEW_MESSAGE(arena, Alter, ALTER);
    if (encoded == NULL) return NULL;
    encoded->n_fields = alteration->field_count;
    encoded->fields = encode_fields(alteration->fields, alteration->field_count, arena);
    encoded->n_drop_fields = alteration->drop_count;
    encoded->drop_fields = ARENA_ARRAY(arena, ProtobufCBinaryData, alteration->drop_count);
    for (size_t i = 0; !arena->failed && i < alteration->drop_count; i++)
        encoded->drop_fields[i] = binary_of_string(alteration->drops[i]);
    encoded->n_rename_fields = alteration->rename_count;
    encoded->rename_fields = ARENA_ARRAY(arena, Znear__FieldRename *, alteration->rename_count);
    for (size_t i = 0; !arena->failed && i < alteration->rename_count; i++) {
        Znear__FieldRename rename = ZNEAR__FIELD_RENAME__INIT;
        rename.name = binary_of_string(alteration->renames[i].name);
        rename.to = binary_of_string(alteration->renames[i].to);
        encoded->rename_fields[i] = arena_copy(arena, &rename, sizeof rename);
    }
    return encoded;
}

Znear__Config *encode_config(const znear_client_config *config, arena *arena) {
    Znear__Config *encoded = NEW_MESSAGE(arena, Config, CONFIG);
    if (encoded == NULL) return NULL;
    encoded->dimension = config->dimension < UINT32_MAX ? (uint32_t)config->dimension : UINT32_MAX;
    encoded->metric = (Znear__Config__Metric)config->metric;
    encoded->p = config->p;
    encoded->kind = binary_of_string(config->kind);
    encoded->text_ids = config->text_ids;
    encoded->zones = config->zones;
    encoded->precision = (Znear__Config__Precision)config->precision;
    encoded->tuning = encode_tuning(&config->tuning, arena);
    encoded->n_fields = config->field_count;
    encoded->fields = encode_fields(config->fields, config->field_count, arena);
    return encoded;
}

static Znear__Column *encode_column(const znear_client_column *column, size_t rows, arena *arena) {
    Znear__Column *encoded = NEW_MESSAGE(arena, Column, COLUMN);
    if (encoded == NULL) return NULL;
    encoded->name = binary_of_string(column->name);
    if (column->ints != NULL) {
        encoded->n_ints = rows;
        encoded->ints = (int64_t *)column->ints;
    }
    if (column->doubles != NULL) {
        encoded->n_doubles = rows;
        encoded->doubles = (double *)column->doubles;
    }
    if (column->texts != NULL) {
        encoded->n_texts = rows;
        encoded->texts = encode_texts(column->texts, rows, arena);
    }
    if (column->absent != NULL) encoded->absent = binary_of(column->absent, rows);
    return encoded;
}

static Znear__Column **encode_columns(const znear_client_column *columns, size_t count, size_t rows, arena *arena) {
    Znear__Column **encoded = ARENA_ARRAY(arena, Znear__Column *, count);
    for (size_t i = 0; !arena->failed && i < count; i++) encoded[i] = encode_column(&columns[i], rows, arena);
    return encoded;
}

static Znear__Change *encode_change(const znear_client_change *change, arena *arena) {
    Znear__Change *encoded = NEW_MESSAGE(arena, Change, CHANGE);
    if (encoded == NULL) return NULL;
    size_t rows = change_rows(change);
    encoded->action = (Znear__Change__Action)change->action;
    ENCODE_IDS(encoded, change->ids, arena);
    encoded->points = encode_points(change->points, arena);
    encoded->n_columns = change->column_count;
    encoded->columns = encode_columns(change->columns, change->column_count, rows, arena);
    encoded->ttl_ms = change->ttl_ms;
    if (change->expires_at != NULL) {
        encoded->n_expires_at = rows;
        encoded->expires_at = (int64_t *)change->expires_at;
    }
    encoded->if_absent = change->if_absent;
    encoded->if_newer = binary_of_string(change->if_newer);
    encoded->if_at = encode_points(change->if_at, arena);
    encoded->where = encode_filter(&change->where, arena);
    encoded->regions = change->row_regions != NULL ? encode_row_regions(change->row_regions, rows, arena)
                                                   : encode_regions(&change->regions, arena);
    return encoded;
}

Znear__Write *encode_write(const znear_client_change *changes, size_t count, arena *arena) {
    Znear__Write *encoded = NEW_MESSAGE(arena, Write, WRITE);
    if (encoded == NULL) return NULL;
    encoded->n_changes = count;
    encoded->changes = ARENA_ARRAY(arena, Znear__Change *, count);
    for (size_t i = 0; !arena->failed && i < count; i++) encoded->changes[i] = encode_change(&changes[i], arena);
    return encoded;
}

Znear__Get *encode_get(znear_client_ids ids, const znear_client_select *select, arena *arena) {
    Znear__Get *encoded = NEW_MESSAGE(arena, Get, GET);
    if (encoded == NULL) return NULL;
    ENCODE_IDS(encoded, ids, arena);
    encoded->select = select != NULL ? encode_select(select, arena) : NULL;
    return encoded;
}

Znear__Nearest *encode_query(const znear_client_query *query, arena *arena) {
    Znear__Nearest *encoded = NEW_MESSAGE(arena, Nearest, NEAREST);
    if (encoded == NULL) return NULL;
    encoded->points = encode_points(query->from, arena);
    if (query->from_id.numbers != NULL) {
        encoded->origin_case = ZNEAR__NEAREST__ORIGIN_NEAR_ID;
        encoded->near_id = *query->from_id.numbers;
    }
    if (query->from_id.texts != NULL) {
        encoded->origin_case = ZNEAR__NEAREST__ORIGIN_NEAR_TEXT_ID;
        encoded->near_text_id = binary_of_text(*query->from_id.texts);
    }
    encoded->k = query->k;
    encoded->eps = query->eps;
    encoded->recall = query->recall;
    encoded->checks = query->checks;
    if (query->eps != 0) encoded->tolerance_case = ZNEAR__NEAREST__TOLERANCE_EPS;
    if (query->capped || query->within != 0) {
        encoded->cap_case = ZNEAR__NEAREST__CAP_WITHIN;
        encoded->within = query->within;
    }
    encoded->where = encode_filter(&query->where, arena);
    encoded->select = encode_select_if_any(&query->select, arena);
    encoded->region = encode_regions(&query->region, arena);
    encoded->paged = query->paged;
    encoded->after = binary_of_string(query->after);
    return encoded;
}

Znear__Claim *encode_claim(const znear_client_claim_request *claim, arena *arena) {
    Znear__Claim *encoded = NEW_MESSAGE(arena, Claim, CLAIM);
    if (encoded == NULL) return NULL;
    encoded->query = encode_query(&claim->query, arena);
    encoded->n_columns = claim->column_count;
    encoded->columns = encode_columns(claim->columns, claim->column_count, 1, arena);
    encoded->ttl_ms = claim->ttl_ms;
    encoded->n_expires_at = claim->expires_at != NULL;
    encoded->expires_at = (int64_t *)claim->expires_at;
    return encoded;
}

Znear__Range *encode_range(const znear_client_range *range, arena *arena) {
    Znear__Range *encoded = NEW_MESSAGE(arena, Range, RANGE);
    if (encoded == NULL) return NULL;
    encoded->regions = encode_regions(&range->regions, arena);
    encoded->where = encode_filter(&range->where, arena);
    encoded->select = encode_select_if_any(&range->select, arena);
    encoded->grid_rows = range->grid_rows;
    encoded->grid_columns = range->grid_columns;
    encoded->zones = binary_of_string(range->zones);
    encoded->zones_where = encode_filter(&range->zones_where, arena);
    return encoded;
}

Znear__Range *encode_total(const znear_client_range *range, znear_client_aggregate aggregate, const char *field,
                           arena *arena) {
    Znear__Range *encoded = encode_range(range, arena);
    if (encoded == NULL) return NULL;
    encoded->aggregate = (Znear__Range__Aggregate)aggregate;
    encoded->field = binary_of_string(field);
    return encoded;
}

Znear__Locate *encode_locate(const znear_client_locate_query *query, arena *arena) {
    Znear__Locate *encoded = NEW_MESSAGE(arena, Locate, LOCATE);
    if (encoded == NULL) return NULL;
    encoded->points = encode_points(query->points, arena);
    encoded->where = encode_filter(&query->where, arena);
    encoded->select = encode_select_if_any(&query->select, arena);
    return encoded;
}

Znear__Watch *encode_watch(const znear_client_watch_query *query, arena *arena) {
    znear_client_query as_search = search_of(query);
    const Znear__Nearest *search = encode_query(&as_search, arena);
    Znear__Watch *encoded = NEW_MESSAGE(arena, Watch, WATCH);
    if (search == NULL || encoded == NULL) return NULL;
    encoded->region = encode_regions(&query->region, arena);
    encoded->zones = binary_of_string(query->zones);
    encoded->point = search->points;
    if (search->origin_case == ZNEAR__NEAREST__ORIGIN_NEAR_ID) {
        encoded->origin_case = ZNEAR__WATCH__ORIGIN_NEAR_ID;
        encoded->near_id = search->near_id;
    } else if (search->origin_case == ZNEAR__NEAREST__ORIGIN_NEAR_TEXT_ID) {
        encoded->origin_case = ZNEAR__WATCH__ORIGIN_NEAR_TEXT_ID;
        encoded->near_text_id = search->near_text_id;
    }
    encoded->k = search->k;
    if (search->cap_case == ZNEAR__NEAREST__CAP_WITHIN) encoded->cap_case = ZNEAR__WATCH__CAP_WITHIN;
    encoded->within = search->within;
    encoded->where = search->where;
    encoded->select = search->select;
    encoded->moves = query->moves;
    return encoded;
}

Znear__Polytope *encode_polytope(const znear_client_polytope *polytope, arena *arena) {
    Znear__Polytope *encoded = NEW_MESSAGE(arena, Polytope, POLYTOPE);
    if (encoded == NULL) return NULL;
    encoded->dimension = (uint32_t)polytope->dimension;
    encoded->eps = polytope->eps;
    encoded->facets = polytope->facets;
    encoded->n_halfspaces = polytope->count * (polytope->dimension + 1);
    encoded->halfspaces = (double *)polytope->halfspaces;
    return encoded;
}

Znear__Rays *encode_rays(znear_client_points origin, znear_client_points directions, arena *arena) {
    Znear__Rays *encoded = NEW_MESSAGE(arena, Rays, RAYS);
    if (encoded == NULL) return NULL;
    encoded->n_origin = origin.dimension;
    encoded->origin = (double *)values_as_doubles(origin, arena);
    encoded->directions = encode_points(directions, arena);
    return encoded;
}
