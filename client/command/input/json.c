/* JSON Lines and GeoJSON. The members of a record, or the properties of a feature, are its cells. */
#include "input/json_records.h"
#include "names.h"

enum { LATITUDE_COLUMN, LONGITUDE_COLUMN };

typedef struct json_reader {
    json_records records;
    json_t *record;
    json_t *nested;  /* the text of the record's arrays and objects */
    json_t *columns; /* by member */
    bool decided;    /* between features and plain records */
    size_t feature_id_column, altitude_column;
    bool id_is_property;
} json_reader;

static bool is_string(const json_t *value, const char *wanted) {
    return json_is_string(value) && strcmp(json_string_value(value), wanted) == 0;
}

static cell cell_of_string(const json_t *string) {
    return (cell){CELL_TEXT, .text = {json_string_value(string), json_string_length(string)}};
}

static cell cell_of(json_reader *self, const json_t *value) {
    if (value == NULL || json_is_null(value)) return (cell){CELL_ABSENT};
    if (json_is_string(value)) return cell_of_string(value);
    if (json_is_integer(value)) return (cell){CELL_INT, .integer = json_integer_value(value)};
    if (json_is_real(value)) return (cell){CELL_REAL, .real = json_real_value(value)};
    char *dumped = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    json_t *kept = json_string_nocheck(dumped);
    free(dumped);
    if (json_array_append_new(self->nested, kept) != 0) fail("out of memory");
    return cell_of_string(kept);
}

static bool add_column(input_table *table, const char *name, size_t *column) {
    *column = table->column_count;
    return table_add_column(table, znear_client_text_of(name), ZNEAR_CLIENT_NULL);
}

/* A property gives way to what the feature itself has under that name. */
static bool is_shadowed(const input_table *table, const char *key) {
    const json_reader *self = table->reader;
    return (table->is_geojson && !self->id_is_property && name_is(znear_client_text_of(key), "id")) ||
           (self->altitude_column != NO_COLUMN && strcmp(key, "altitude") == 0);
}

static bool find_column(input_table *table, const char *key, size_t *column) {
    json_reader *self = table->reader;
    const json_t *known = json_object_get(self->columns, key);
    if (known != NULL) {
        *column = (size_t)json_integer_value(known);
        return true;
    }
    char *name = format_text("%s%s", is_shadowed(table, key) ? SHADOWED_PREFIX : "", key);
    bool added = add_column(table, name, column);
    free(name);
    if (json_object_set_new(self->columns, key, json_integer((json_int_t)*column)) != 0) fail("out of memory");
    return added;
}

static bool take_members(input_table *table, json_t *object) {
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        size_t column;
        if (!table->is_geojson && strcmp(key, ID_TYPE_NAME) == 0 && is_string(value, "text")) continue;
        if (!find_column(table, key, &column)) return false;
        table->cells[column] = cell_of(table->reader, value);
    }
    return true;
}

static void start_geojson(input_table *table) {
    json_reader *self = table->reader;
    size_t column;
    table->is_geojson = true;
    const json_t *id = json_object_get(self->record, "id");
    const json_t *property = json_object_get(json_object_get(self->record, "properties"), "id");
    add_column(table, "lat", &column);
    add_column(table, "lon", &column);
    if (id != NULL && !json_is_null(id))
        add_column(table, "id", &self->feature_id_column);
    else
        self->id_is_property = property != NULL && !json_is_null(property);
}

/* A MultiPoint of one is what some tools write for a point. */
static const json_t *find_position(const json_t *geometry) {
    const json_t *type = json_object_get(geometry, "type"), *position = json_object_get(geometry, "coordinates");
    if (is_string(type, "MultiPoint") && json_array_size(position) == 1) return json_array_get(position, 0);
    return is_string(type, "Point") ? position : NULL;
}

static read_result take_position(input_table *table, const json_t *geometry) {
    json_reader *self = table->reader;
    const json_t *position = find_position(geometry), *type = json_object_get(geometry, "type");
    if (position == NULL) {
        row_error(table, NO_COLUMN, "the geometry is %.30s, not a Point with coordinates",
                  json_is_string(type) ? json_string_value(type) : "missing");
        return READ_BAD_ROW;
    }
    if (json_array_size(position) < 2 || json_array_size(position) > 3) {
        row_error(table, NO_COLUMN, "a Point has a longitude, a latitude and perhaps an altitude");
        return READ_BAD_ROW;
    }
    table->cells[LONGITUDE_COLUMN] = cell_of(self, json_array_get(position, 0));
    table->cells[LATITUDE_COLUMN] = cell_of(self, json_array_get(position, 1));
    if (json_array_size(position) == 2) return READ_ROW;
    const char *name = json_object_get(self->columns, "altitude") != NULL ? "geometry_altitude" : "altitude";
    if (self->altitude_column == NO_COLUMN && !add_column(table, name, &self->altitude_column)) return READ_ERROR;
    table->cells[self->altitude_column] = cell_of(self, json_array_get(position, 2));
    return READ_ROW;
}

static read_result take_feature(input_table *table, const json_t *type) {
    json_reader *self = table->reader;
    const json_t *id = json_object_get(self->record, "id");
    json_t *properties = json_object_get(self->record, "properties");
    if (is_string(type, "FeatureCollection")) {
        row_error(table, NO_COLUMN, "this collection has no list of features, or is among single ones");
        return READ_ERROR;
    }
    if (properties != NULL && !json_is_object(properties) && !json_is_null(properties) &&
        !(json_is_array(properties) && json_array_size(properties) == 0)) {
        row_error(table, NO_COLUMN, "a feature's properties must be an object");
        return READ_BAD_ROW;
    }
    if (self->feature_id_column != NO_COLUMN)
        table->cells[self->feature_id_column] = cell_of(self, id);
    else if (id != NULL && !json_is_null(id) && table->options.id == NULL) {
        row_error(table, NO_COLUMN, "this feature has an id, but the first has none; --id none numbers them all");
        return READ_ERROR;
    }
    if (!take_members(table, properties)) return READ_ERROR;
    const json_t *geometry = json_object_get(self->record, "geometry");
    return take_position(table, geometry != NULL || is_string(type, "Feature") ? geometry : self->record);
}

static bool is_geojson(const json_reader *self, const json_t *type) {
    bool is_feature = json_object_get(self->record, "geometry") != NULL &&
                      (is_string(type, "Feature") || json_object_get(self->record, "properties") != NULL);
    return is_feature || self->records.in_collection || is_string(type, "FeatureCollection") ||
           find_position(self->record) != NULL;
}

static read_result read_row(input_table *table) {
    json_reader *self = table->reader;
    const json_t *type, *features;
    do {
        json_t *record;
        read_result result = json_records_read(table, &self->records, &record);
        if (result != READ_ROW) return result;
        json_decref(self->record);
        self->record = record;
        type = json_object_get(record, "type");
        features = json_object_get(record, "features");
        if (!self->decided && is_geojson(self, type)) start_geojson(table);
        self->decided = true;
    } while (table->is_geojson && json_is_array(features) && json_array_size(features) == 0);

    json_array_clear(self->nested);
    memset(table->cells, 0, table->column_count * sizeof(cell));
    read_result result = table->is_geojson                   ? take_feature(table, type)
                         : take_members(table, self->record) ? READ_ROW
                                                             : READ_ERROR;
    if (is_string(json_object_get(self->record, ID_TYPE_NAME), "text")) {
        size_t id = table_find(table, znear_client_text_of("id"));
        if (id != NO_COLUMN) table->columns[id].type = ZNEAR_CLIENT_TEXT;
    }
    return result;
}

static void release(void *reader) {
    json_reader *self = reader;
    json_decref(self->record);
    json_decref(self->nested);
    json_decref(self->columns);
}

bool json_open(input_table *table) {
    json_reader *self = table->reader = allocate(1, sizeof *self);
    *self = (json_reader){
        .nested = json_array(), .columns = json_object(), .feature_id_column = NO_COLUMN, .altitude_column = NO_COLUMN};
    table->read = read_row;
    table->release = release;
    return true;
}
