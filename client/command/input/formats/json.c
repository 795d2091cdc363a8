/* JSON Lines and GeoJSON. The members of a record, or the properties of a feature, are its cells. */
#include "base/column_names.h"
#include "base/values.h"
#include "input/table.h"
#include <jansson.h>

/* ---- Records ----
 *
 * Finds the records in JSON text, and parses one at a time: objects that follow each other, the objects of an array,
 * or the features of a FeatureCollection. Only strings and brackets are followed here, to find where a record ends.
 * Jansson judges all the rest. */

/* Starts as {0}. */
typedef struct json_records {
    bool begun;
    bool by_lines; /* each line is a record, so a broken one ends with its line */
    bool in_array, in_collection;
    bool after_element;
} json_records;

enum { PARSING = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY, MAX_HUGE_INTEGERS = 16 };

static const char BLANKS[] = " \t\r\n\x1e"; /* The last starts each record of a GeoJSON text sequence. */

static bool is_blank(char c) {
    return c != '\0' && strchr(BLANKS, c) != NULL;
}

/* Returns the next byte, unread, or EOF. */
static int skip_blanks(input_source *source) {
    for (text unread; (unread = source_peek(source, 2)).size > 0; source->at++) {
        if (!is_blank(unread.bytes[0])) return (uint8_t)unread.bytes[0];
        source->lines += unread.bytes[0] == '\n' || (unread.bytes[0] == '\r' && unread.bytes[1] != '\n');
    }
    return EOF;
}

/* ---- Parsing one record ---- */

/* Jansson refuses an integer from 2^63, which may be a good id. As a string it stays exact. NULL if it is no integer.
 */
static char *quote_integer(text json, size_t end) {
    size_t start = end;
    while (start > 0 && is_digit(json.bytes[start - 1])) start--;
    start -= start > 0 && json.bytes[start - 1] == '-';
    if (start == end || start == 0 || strchr(".eE+", json.bytes[start - 1]) != NULL) return NULL;
    char *quoted = allocate(json.size + 2, 1), *out = mempcpy(quoted, json.bytes, start);
    *out++ = '"';
    out = mempcpy(out, json.bytes + start, end - start);
    *out++ = '"';
    memcpy(out, json.bytes + end, json.size - end);
    return quoted;
}

/* `json` starts on the table's latest line. */
static json_t *parse(input_table *table, text json) {
    json_error_t error;
    json_t *parsed;
    char *patched = NULL, *next;
    for (int tries = 0; (parsed = json_loadb(json.bytes, json.size, PARSING, &error)) == NULL; tries++) {
        if (json_error_code(&error) != json_error_numeric_overflow || tries == MAX_HUGE_INTEGERS ||
            (next = quote_integer(json, MIN((size_t)error.position, json.size))) == NULL)
            break;
        free(patched);
        json = (text){patched = next, json.size + 2};
    }
    free(patched);
    if (parsed != NULL) return parsed;
    table->place += (size_t)MAX(error.line - 1, 0);
    if (json_error_code(&error) == json_error_invalid_utf8)
        row_error(table, NO_COLUMN, NOT_UTF8);
    else
        row_error(table, NO_COLUMN, "this is not valid JSON: %s", error.text);
    return NULL;
}

static read_result parse_record(input_table *table, text json, json_t **record) {
    if ((*record = parse(table, json)) == NULL) return READ_BAD_ROW;
    if (json_is_object(*record)) return READ_ROW;
    json_decref(*record);
    row_error(table, NO_COLUMN, "a row must be a JSON object");
    return READ_BAD_ROW;
}

/* Whether a part of a collection is valid JSON once `before` and `after` complete it. */
static bool parses_within(input_table *table, const char *before, text part, const char *after) {
    size_t size = strlen(before) + part.size + strlen(after);
    char *whole = allocate(size, 1);
    stpcpy(mempcpy(stpcpy(whole, before), part.bytes, part.size), after);
    json_t *parsed = parse(table, (text){whole, size});
    free(whole);
    bool valid = parsed != NULL;
    json_decref(parsed);
    return valid;
}

/* ---- Finding its end ---- */

typedef enum extent { EXTENT_WHOLE, EXTENT_TO_FEATURES, EXTENT_BROKEN } extent;

static size_t trim_blanks(const char *bytes, size_t size) {
    while (size > 0 && is_blank(bytes[size - 1])) size--;
    return size;
}

static bool ends_with(const char *bytes, size_t *size, const char *ending) {
    *size = trim_blanks(bytes, *size);
    if (*size < strlen(ending)) return false;
    *size -= strlen(ending);
    return memcmp(bytes + *size, ending, strlen(ending)) == 0;
}

static bool opens_features(const char *bytes, size_t size) {
    return ends_with(bytes, &size, "[") && ends_with(bytes, &size, ":") && ends_with(bytes, &size, "\"features\"");
}

/* Takes text until `depth` brackets are closed, or with `stops_at_features` until the first feature. */
static extent take_extent(input_source *source, size_t depth, bool stops_at_features, text *taken) {
    text unread = source_peek(source, 1);
    extent found = EXTENT_BROKEN;
    bool in_string = false, escaped = false;
    size_t size = 0;
    for (; found == EXTENT_BROKEN && size < MAX_ROW_BYTES; size++) {
        if (size == unread.size && (unread = source_peek(source, size + 1)).size == size) break;
        char c = unread.bytes[size];
        if (c == '\n' && in_string) break;
        if (c == '{' && !in_string && stops_at_features && depth == 2 && opens_features(unread.bytes, size)) {
            found = EXTENT_TO_FEATURES;
            break;
        }
        source->lines += c == '\n';
        if (in_string) {
            in_string = escaped || c != '"';
            escaped = !escaped && c == '\\';
        } else {
            in_string = c == '"';
            depth += c == '{' || c == '[';
            if ((c == '}' || c == ']') && --depth == 0) found = EXTENT_WHOLE;
        }
    }
    *taken = (text){unread.bytes, size};
    source->at += size;
    return found;
}

static read_result broken(input_table *table, text json) {
    if (json.size >= MAX_ROW_BYTES)
        row_error(table, NO_COLUMN, "this object is over 64 MiB long, or is never closed");
    else
        json_decref(parse(table, json));
    return READ_ERROR;
}

static read_result unexpected(input_table *table, int found, const char *wanted) {
    text rest = source_peek(&table->source, 20);
    if (found == EOF) {
        row_error(table, NO_COLUMN, "the file is cut short");
        return READ_ERROR;
    }
    row_error(table, NO_COLUMN, "JSON rows need %s here, not '%.*s'", wanted, (int)MIN(strcspn(rest.bytes, "\r\n"), 20),
              rest.bytes);
    return READ_ERROR;
}

static int next_byte(input_table *table) {
    int next = skip_blanks(&table->source);
    table->place = table->source.lines + 1;
    return next;
}

/* Reads the next element of an array. READ_END means the end of the array, not of the file. */
static read_result read_element(input_table *table, json_records *self, json_t **record) {
    input_source *source = &table->source;
    text json;
    int next = next_byte(table);
    if (next == ']') {
        source->at++;
        self->in_array = self->after_element = false;
        if (!self->in_collection) return READ_END;
        self->in_collection = false;
        take_extent(source, 1, false, &json);
        return parses_within(table, "{\"features\":[]", json, "") ? READ_END : READ_ERROR;
    }
    if (self->after_element && next != ',') return unexpected(table, next, "a comma or ]");
    if (self->after_element) {
        source->at++;
        next = next_byte(table);
    }
    if (next != '{') return unexpected(table, next, "an object");
    self->after_element = true;
    return take_extent(source, 0, false, &json) == EXTENT_WHOLE ? parse_record(table, json, record)
                                                                : broken(table, json);
}

static bool line_is_over(input_source *source) {
    size_t lines = source->lines;
    return skip_blanks(source) == EOF || source->lines > lines;
}

/* Reads a record that is in no array. Returns READ_END if an array opens instead. */
static read_result read_outermost(input_table *table, json_records *self, int next, json_t **record) {
    input_source *source = &table->source;
    bool first = !self->begun;
    self->begun = true;
    text json;
    if (self->by_lines) return source_line(source, &json) ? parse_record(table, json, record) : READ_ERROR;
    if (next == '[') {
        source->at++;
        self->in_array = true;
        return READ_END;
    }
    if (next != '{') return unexpected(table, next, "an object");
    extent extent = take_extent(source, 0, first || table->is_geojson, &json);
    if (extent == EXTENT_BROKEN) return broken(table, json);
    if (extent == EXTENT_TO_FEATURES) {
        self->in_array = self->in_collection = true;
        return parses_within(table, "", json, "]}") ? READ_END : READ_ERROR;
    }
    bool one_line = source->lines + 1 == table->place;
    read_result result = parse_record(table, json, record);
    bool is_collection = result == READ_ROW && json_object_get(*record, "features") != NULL;
    self->by_lines = first && one_line && !is_collection && line_is_over(source);
    return result;
}

/* With READ_ROW, *record is an object, and yours. */
static read_result json_records_read(input_table *table, json_records *self, json_t **record) {
    read_result result = READ_END;
    while (result == READ_END) {
        int next = next_byte(table);
        if (next == EOF && !self->in_array) break;
        result = self->in_array ? read_element(table, self, record) : read_outermost(table, self, next, record);
    }
    return result;
}

/* ---- From records to rows ---- */

enum { LATITUDE_COLUMN, LONGITUDE_COLUMN };

typedef struct json_reader {
    json_records records;
    json_t *record;
    json_t *nested;  /* the text of the record's arrays and objects */
    json_t *columns; /* each member's name, with its column's number */
    bool decided;    /* whether records are GeoJSON features has been decided */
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
