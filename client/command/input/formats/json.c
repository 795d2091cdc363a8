/* JSON Lines and GeoJSON. The members of a record, or the properties of a feature, are its cells. */
#include "base/column_names.h"
#include "base/values.h"
#include "input/formats/json_records.h"
#include "input/formats/json_text.h"
#include "input/formats/readers.h"
#include "input/packed_point.h"
#include "input/polygon_list.h"

enum { MAX_POSITION_SIZE = 4, MAX_NESTING = 4 };

typedef struct json_reader {
    json_records records;
    size_t record_count;
    char *nested; /* the text of the record's arrays and objects, end to end */
    size_t nested_size, nested_capacity;
    json_t *columns; /* each member's name, with its column's number; or true if its own members are the columns */

    bool is_geojson;
    bool is_planar; /* positions are x,y and not longitude and latitude */
    size_t position_columns[MAX_POSITION_SIZE], feature_id_column;
    bool has_planned_id, id_is_property;
} json_reader;

static bool has_value(const json_t *value) {
    return value != NULL && !json_is_null(value);
}

/* ---- Cells ---- */

static cell cell_of_scalar(const json_t *value) {
    if (json_is_integer(value)) return (cell){CELL_INT, .integer = json_integer_value(value)};
    if (json_is_real(value)) return (cell){CELL_REAL, .real = json_real_value(value)};
    if (json_is_string(value)) return (cell){CELL_TEXT, .text = {json_string_value(value), json_string_length(value)}};
    if (json_is_boolean(value))
        return (cell){CELL_TEXT, .text = znear_client_text_of(json_is_true(value) ? "true" : "false")};
    return (cell){CELL_ABSENT};
}

static bool is_nested(const json_t *value) {
    return json_is_array(value) || json_is_object(value);
}

/* An array or an object stays as written. What Jansson saw as [] may be a number that json_mask_numbers() hid. */
static cell cell_of_nested(json_reader *self, text written) {
    double real;
    if (read_non_finite(written, &real)) return (cell){CELL_REAL, .real = real};
    if (written.bytes[0] != '[' && written.bytes[0] != '{') return (cell){CELL_UNQUOTED, .text = written};
    text compact = json_compact(written, self->nested + self->nested_size);
    self->nested_size += compact.size;
    return (cell){CELL_TEXT, .text = compact};
}

/* The text of one of the record's own members. */
static text written_member(const json_reader *self, const char *name) {
    size_t number = 0;
    for (void *at = json_object_iter(self->records.record); strcmp(json_object_iter_key(at), name) != 0; number++)
        at = json_object_iter_next(self->records.record, at);
    return json_member_text(&(json_members){{self->records.written, self->records.size}}, number);
}

/* ---- Columns ---- */

static bool add_column(input_table *table, const char *name, size_t *column) {
    *column = table->column_count;
    if (!table_add_column(table, znear_client_text_of(name), ZNEAR_CLIENT_NULL)) return false;
    table->cells[*column] = (cell){CELL_ABSENT};
    return true;
}

/* A property gives way to what the feature itself has under that name. */
static bool is_shadowed(const input_table *table, const char *key) {
    const json_reader *self = table->reader;
    for (size_t i = 2; i < MAX_POSITION_SIZE; i++)
        if (self->position_columns[i] != NO_COLUMN && strcmp(key, table->columns[self->position_columns[i]].name) == 0)
            return true;
    return self->is_geojson && !self->id_is_property && name_is(znear_client_text_of(key), "id");
}

static void remember(json_reader *self, const char *key, json_t *meaning) {
    if (json_object_set_new(self->columns, key, meaning) != 0) fail("out of memory");
}

static bool add_member_column(input_table *table, const char *key, size_t *column) {
    char *name = format_text("%s%s", is_shadowed(table, key) ? SHADOWED_PREFIX : "", key);
    bool added = add_column(table, name, column);
    free(name);
    remember(table->reader, key, json_integer((json_int_t)*column));
    return added;
}

static bool holds_latitude_and_longitude(json_t *object, size_t depth) {
    bool latitude = false, longitude = false;
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) {
        if (depth < MAX_NESTING && holds_latitude_and_longitude(value, depth + 1)) return true;
        latitude |= is_latitude_name(znear_client_text_of(key));
        longitude |= is_longitude_name(znear_client_text_of(key));
    }
    return latitude && longitude;
}

/* Whether an option names a column like key.member. */
static bool names_member_of(const char *option, const char *key) {
    for (const char *at = option; at != NULL; at = strchr(at, ',')) {
        at += strspn(at, ", ");
        if (starts_with(at, key) && at[strlen(key)] == '.') return true;
    }
    return false;
}

/* An object is taken apart only where the coordinates or the id may be in it. */
static bool is_taken_apart(const input_table *table, const char *key, json_t *value, size_t depth) {
    const json_reader *self = table->reader;
    return json_is_object(value) && depth < MAX_NESTING &&
           (names_member_of(table->options.coords, key) || names_member_of(table->options.id, key) ||
            (!self->is_geojson && holds_latitude_and_longitude(value, depth + 1)));
}

/* ---- Records ---- */

/* An object among those that hold the latest record's cells. */
typedef struct json_object_view {
    json_t *object;
    json_members written; /* a feature's properties are looked up only if need be, and start with no text */
    const char *path;     /* NULL unless it was taken apart */
    size_t depth;
} json_object_view;

static text written_value(const json_reader *self, json_object_view *view, size_t number) {
    if (view->written.rest.bytes == NULL) view->written.rest = written_member(self, "properties");
    return json_member_text(&view->written, number);
}

static read_result take_members(input_table *table, json_object_view view);

static read_result take_member(input_table *table, json_object_view *view, size_t number, const char *key,
                               json_t *value) {
    json_reader *self = table->reader;
    const json_t *known = json_object_get(self->columns, key);
    bool is_apart = known != NULL ? json_is_true(known) : is_taken_apart(table, key, value, view->depth);
    if (is_apart && known == NULL) remember(self, key, json_true());
    if (is_apart && json_object_size(self->columns) > 2 * (size_t)MAX_COLUMNS) {
        file_error(table, "it has over %d columns", MAX_COLUMNS);
        return READ_ERROR;
    }
    if (is_apart && json_is_object(value))
        return take_members(table,
                            (json_object_view){value, {written_value(self, view, number)}, key, view->depth + 1});
    if (is_apart && json_is_null(value)) return READ_ROW;
    if (is_apart) {
        row_error(table, NO_COLUMN, "%.64s is an object above, but not here", key);
        return READ_BAD_ROW;
    }
    size_t column = (size_t)json_integer_value(known);
    if (known == NULL && !add_member_column(table, key, &column)) return READ_ERROR;
    table->cells[column] =
        is_nested(value) ? cell_of_nested(self, written_value(self, view, number)) : cell_of_scalar(value);
    return READ_ROW;
}

static read_result take_members(input_table *table, json_object_view view) {
    const json_reader *self = table->reader;
    const char *key;
    json_t *value;
    size_t count = 0;
    json_object_foreach(view.object, key, value) {
        size_t number = count++;
        if (!self->is_geojson && strcmp(key, ID_TYPE_NAME) == 0 && json_is_text(value, "text")) continue;
        char *path = view.path != NULL ? format_text("%s.%s", view.path, key) : NULL;
        read_result result = take_member(table, &view, number, path != NULL ? path : key, value);
        free(path);
        if (result != READ_ROW) return result;
    }
    return READ_ROW;
}

/* ---- GeoJSON ---- */

/* Sets the name of a "crs" member that is other than degrees of longitude and latitude. */
static bool is_foreign_crs(const json_t *crs, char name[DIGITS_ROOM]) {
    if (!has_value(crs)) return false;
    const json_t *properties = json_object_get(crs, "properties"), *code = json_object_get(properties, "code");
    const char *given = json_string_value(json_is_string(crs) ? crs : json_object_get(properties, "name"));
    if (given == NULL) given = "of its own";
    const char *last = given + strlen(given);
    while (last > given && last[-1] != ':' && last[-1] != '/') last--;
    if (json_is_integer(code))
        snprintf(name, DIGITS_ROOM, "%" JSON_INTEGER_FORMAT, json_integer_value(code));
    else
        snprintf(name, DIGITS_ROOM, "%s", last);
    return !is_lat_lon_crs(znear_client_text_of(name));
}

/* A collection, a feature or a geometry may name the coordinate system. */
static bool has_foreign_crs(const json_reader *self, char name[DIGITS_ROOM]) {
    const json_t *record = self->records.record;
    return is_foreign_crs(self->records.crs, name) || is_foreign_crs(json_object_get(record, "crs"), name) ||
           is_foreign_crs(json_object_get(json_object_get(record, "geometry"), "crs"), name);
}

static bool check_crs(input_table *table) {
    const json_reader *self = table->reader;
    char name[DIGITS_ROOM];
    return !self->is_geojson || self->is_planar || !has_foreign_crs(self, name) ||
           file_error(table,
                      "its crs is %s, not WGS 84; for a geo index, convert it: ogr2ogr -t_srs EPSG:4326 out.geojson "
                      "FILE; or if it is projected, --dim 2 loads it as x,y",
                      name);
}

static void start_geojson(input_table *table) {
    json_reader *self = table->reader;
    const table_options *options = &table->options;
    size_t *position = self->position_columns;
    char crs[DIGITS_ROOM];
    self->is_geojson = true;
    table->rows_name_columns = false;
    if (options->polygons != NULL) {
        self->is_planar = !options->polygons->geo;
        add_column(table, "the polygon's number", &position[0]);
        add_column(table, "the polygon's weight", &position[1]);
        table->geometry_axes = table->column_count;
        return;
    }
    self->is_planar = options->coords == NULL ? options->space == SPACE_FLAT : has_foreign_crs(self, crs);
    add_column(table, self->is_planar ? "x" : "lat", &position[!self->is_planar]);
    add_column(table, self->is_planar ? "y" : "lon", &position[self->is_planar]);
    if (self->is_planar && options->dimension == 3) add_column(table, "z", &position[2]);
    table->geometry_axes = table->column_count;
}

/* The first feature that is a point shows where the ids are. */
static void plan_feature_id(input_table *table) {
    json_reader *self = table->reader;
    self->has_planned_id = true;
    if (has_value(json_object_get(self->records.record, "id")))
        add_column(table, "id", &self->feature_id_column);
    else
        self->id_is_property = has_value(json_object_get(json_object_get(self->records.record, "properties"), "id"));
}

/* A MultiPoint of one is what some tools write for a point. */
static const json_t *find_position(const json_t *geometry) {
    const json_t *type = json_object_get(geometry, "type"), *position = json_object_get(geometry, "coordinates");
    if (json_is_text(type, "MultiPoint") && json_array_size(position) == 1) return json_array_get(position, 0);
    return json_is_text(type, "Point") && json_is_array(position) ? position : NULL;
}

static bool keep_polygon(input_table *table, const json_t *geometry) {
    char error[POLYGON_ERROR_ROOM];
    if (find_position(geometry) != NULL)
        return row_error(table, NO_COLUMN, "the geometry is a Point; for balls, give --radius");
    if (!has_value(geometry)) return row_error(table, NO_COLUMN, "the geometry is missing");
    return polygon_list_add(table->options.polygons, geometry, error) || row_error(table, NO_COLUMN, "%s", error);
}

/* The second coordinate is never the sum of those above it, so no row is taken for a total. */
static read_result take_polygon_number(input_table *table) {
    const json_reader *self = table->reader;
    table->cells[self->position_columns[0]] = (cell){CELL_INT, .integer = (int64_t)table->options.polygons->count - 1};
    table->cells[self->position_columns[1]] = (cell){CELL_INT, .integer = 1};
    return READ_ROW;
}

static bool check_geometry(input_table *table, const json_t *geometry) {
    if (table->options.polygons != NULL) return keep_polygon(table, geometry);
    const json_t *position = find_position(geometry), *type = json_object_get(geometry, "type");
    if (position == NULL)
        return row_error(table, NO_COLUMN, "the geometry is %.30s, not a Point with coordinates",
                         json_is_string(type) ? json_string_value(type) : "missing");
    return (json_array_size(position) >= 2 && json_array_size(position) <= MAX_POSITION_SIZE) ||
           row_error(table, NO_COLUMN, "a Point has a longitude, a latitude, and perhaps an altitude and a measure");
}

static read_result take_position(input_table *table, const json_t *position) {
    static const char *const names[MAX_POSITION_SIZE][2] = {
        [2] = {"altitude", "geometry_altitude"}, [3] = {"measure", "geometry_measure"}};
    json_reader *self = table->reader;
    for (size_t i = 0; i < json_array_size(position); i++) {
        size_t *column = &self->position_columns[i];
        if (*column == NO_COLUMN &&
            !add_column(table, names[i][json_object_get(self->columns, names[i][0]) != NULL], column))
            return READ_ERROR;
        table->cells[*column] = cell_of_scalar(json_array_get(position, i));
    }
    return READ_ROW;
}

static read_result take_feature(input_table *table) {
    json_reader *self = table->reader;
    const json_t *record = self->records.record, *type = json_object_get(record, "type");
    const json_t *id = json_object_get(record, "id"), *geometry = json_object_get(record, "geometry");
    json_t *properties = json_object_get(record, "properties");
    if (json_is_text(type, "FeatureCollection")) {
        row_error(table, NO_COLUMN, "this collection has no list of features, or is among single ones");
        return READ_ERROR;
    }
    if (has_value(properties) && !json_is_object(properties) &&
        !(json_is_array(properties) && json_array_size(properties) == 0)) {
        row_error(table, NO_COLUMN, "a feature's properties must be an object");
        return READ_BAD_ROW;
    }
    if (geometry == NULL && !json_is_text(type, "Feature")) geometry = record;
    if (!check_geometry(table, geometry)) return READ_BAD_ROW;
    if (!self->has_planned_id) plan_feature_id(table);
    if (self->feature_id_column != NO_COLUMN) {
        table->cells[self->feature_id_column] =
            is_nested(id) ? cell_of_nested(self, written_member(self, "id")) : cell_of_scalar(id);
    } else if (has_value(id) && table->options.id == NULL) {
        row_error(table, NO_COLUMN, "this feature has an id, but the first has none; --id none numbers them all");
        return READ_ERROR;
    }
    read_result result = take_members(table, (json_object_view){properties});
    if (result != READ_ROW) return result;
    return table->options.polygons != NULL ? take_polygon_number(table) : take_position(table, find_position(geometry));
}

/* A plain record may have any text in "type" and "geometry", so only arrays and objects tell. A null geometry counts
 * where there is no other point. */
static bool looks_like_geojson(const json_reader *self) {
    const json_t *record = self->records.record, *type = json_object_get(record, "type");
    const json_t *geometry = json_object_get(record, "geometry");
    bool is_feature = json_is_text(type, "Feature") || json_object_get(record, "properties") != NULL;
    bool has_columns = json_object_get(record, "lat") != NULL || json_object_get(record, "x0") != NULL;
    bool is_nowhere = json_is_null(geometry) || (geometry == NULL && json_is_text(type, "Feature") &&
                                                 json_object_get(record, "properties") != NULL);
    return self->records.in_collection || find_position(record) != NULL ||
           (is_feature && (json_is_object(geometry) || (is_nowhere && !has_columns))) ||
           (json_is_text(type, "FeatureCollection") && !has_columns);
}

static bool is_empty_collection(const json_t *record) {
    const json_t *features = json_object_get(record, "features");
    return json_is_array(features) && json_array_size(features) == 0 && json_object_get(record, "geometry") == NULL;
}

/* ---- Rows ---- */

static read_result read_record(input_table *table) {
    json_reader *self = table->reader;
    read_result result;
    do {
        result = json_records_read(table, &self->records, self->is_geojson);
        if (result == READ_ROW && self->record_count++ == 0 &&
            (table->options.polygons != NULL || looks_like_geojson(self)))
            start_geojson(table);
    } while (result == READ_ROW && self->is_geojson && is_empty_collection(self->records.record));
    if (table->numbers_rows) table->place = self->record_count;
    return result == READ_ERROR || check_crs(table) ? result : READ_ERROR;
}

static read_result read_row(input_table *table) {
    json_reader *self = table->reader;
    read_result result = read_record(table);
    if (result != READ_ROW) return result;
    const json_records *records = &self->records;
    self->nested = grow_array(self->nested, &self->nested_capacity, records->size, 1);
    self->nested_size = 0;
    if (table->column_count == 0) json_object_clear(self->columns);
    memset(table->cells, 0, table->column_count * sizeof(cell));
    if (self->is_geojson)
        result = take_feature(table);
    else
        result = take_members(table, (json_object_view){records->record, {{records->written, records->size}}});
    if (json_is_text(json_object_get(records->record, ID_TYPE_NAME), "text")) {
        size_t id = table_find(table, znear_client_text_of("id"));
        if (id != NO_COLUMN) table->columns[id].type = ZNEAR_CLIENT_TEXT;
    }
    return result;
}

static void release(void *reader) {
    json_reader *self = reader;
    json_records_release(&self->records);
    json_decref(self->columns);
    free(self->nested);
}

bool json_open(input_table *table) {
    json_reader *self = table->reader = allocate(1, sizeof *self);
    self->columns = json_object();
    self->feature_id_column = NO_COLUMN;
    for (size_t i = 0; i < MAX_POSITION_SIZE; i++) self->position_columns[i] = NO_COLUMN;
    table->rows_name_columns = true;
    table->read = read_row;
    table->release = release;
    return true;
}
