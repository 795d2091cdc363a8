/* Only strings and brackets are followed here, to find where a record ends. Jansson judges all the rest. */
#include "input/formats/json_records.h"

#include "input/formats/json_text.h"

enum { PARSING = JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL | JSON_DECODE_ANY };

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

/* `json` starts on the table's latest line. */
static json_t *parse(input_table *table, text json) {
    json_error_t error;
    json_t *parsed = json_loadb(json.bytes, json.size, PARSING, &error);
    if (parsed != NULL) return parsed;
    char *masked = copy_text(json);
    if (json_mask_numbers(masked, json.size)) parsed = json_loadb(masked, json.size, PARSING, &error);
    free(masked);
    if (parsed != NULL) return parsed;
    table->place += (size_t)MAX(error.line - 1, 0);
    if (json_error_code(&error) == json_error_invalid_utf8)
        row_error(table, NO_COLUMN, NOT_UTF8);
    else
        row_error(table, NO_COLUMN, "this is not valid JSON: %s", error.text);
    return NULL;
}

static read_result parse_record(input_table *table, json_records *self, text json) {
    json_decref(self->record);
    self->record = parse(table, json);
    if (self->record == NULL) return READ_BAD_ROW;
    self->written = grow_array(self->written, &self->capacity, json.size, 1);
    self->size = json.size;
    memcpy(self->written, json.bytes, json.size);
    if (json_is_object(self->record)) return READ_ROW;
    row_error(table, NO_COLUMN, "a row must be a JSON object");
    return READ_BAD_ROW;
}

/* Reads the members of a collection that come before or after its features, which `before` and `after` complete. */
static bool read_envelope(input_table *table, json_records *self, const char *before, text part, const char *after) {
    size_t size = strlen(before) + part.size + strlen(after);
    char *whole = allocate(size, 1);
    stpcpy(mempcpy(stpcpy(whole, before), part.bytes, part.size), after);
    json_t *parsed = parse(table, (text){whole, size});
    free(whole);
    bool valid = parsed != NULL;
    if (json_object_get(parsed, "crs") != NULL) {
        json_decref(self->crs);
        self->crs = json_incref(json_object_get(parsed, "crs"));
    }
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

/* A place in the unread bytes. */
typedef struct cursor {
    size_t at, depth, lines;
} cursor;

/* Moves on until the open brackets are closed, or with `stops_at_features` up to the first object in "features". */
static extent find_extent(input_source *source, cursor *cursor, bool stops_at_features) {
    text unread = source_peek(source, 1);
    extent found = EXTENT_BROKEN;
    bool in_string = false, escaped = false;
    size_t size = cursor->at, depth = cursor->depth, lines = cursor->lines;
    for (; found == EXTENT_BROKEN && size < MAX_ROW_BYTES; size++) {
        if (size == unread.size && (unread = source_peek(source, size + 1)).size == size) break;
        char c = unread.bytes[size];
        if (c == '\n' && in_string) break;
        if (c == '{' && !in_string && stops_at_features && depth == 2 && opens_features(unread.bytes, size)) {
            found = EXTENT_TO_FEATURES;
            break;
        }
        lines += c == '\n';
        if (in_string) {
            in_string = escaped || c != '"';
            escaped = !escaped && c == '\\';
        } else {
            in_string = c == '"';
            depth += c == '{' || c == '[';
            if ((c == '}' || c == ']') && --depth == 0) found = EXTENT_WHOLE;
        }
    }
    *cursor = (struct cursor){size, depth, lines};
    return found;
}

/* Whether the list that starts at `first` is GeoJSON's, since a record may have "features" of its own. */
static bool starts_collection(input_source *source, size_t first) {
    static const char *const signs[] = {"\"FeatureCollection\"", "\"Feature\"", "\"geometry\""};
    cursor end = {first};
    find_extent(source, &end, false);
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (memmem(source_peek(source, 0).bytes, end.at, signs[i], strlen(signs[i])) != NULL) return true;
    return false;
}

/* Takes text until `depth` brackets are closed, or with `stops_at_features` until a collection's first feature. */
static extent take_extent(input_source *source, size_t depth, bool stops_at_features, text *taken) {
    cursor end = {.depth = depth};
    extent found = find_extent(source, &end, stops_at_features);
    if (found == EXTENT_TO_FEATURES && !starts_collection(source, end.at)) found = find_extent(source, &end, false);
    *taken = (text){source_take(source, end.at), end.at};
    source->lines += end.lines;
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
static read_result read_element(input_table *table, json_records *self) {
    input_source *source = &table->source;
    text json;
    int next = next_byte(table);
    if (next == ']') {
        source->at++;
        self->in_array = self->after_element = false;
        if (!self->in_collection) return READ_END;
        self->in_collection = false;
        take_extent(source, 1, false, &json);
        return read_envelope(table, self, "{\"features\":[]", json, "") ? READ_END : READ_ERROR;
    }
    if (self->after_element && next != ',') return unexpected(table, next, "a comma or ]");
    if (self->after_element) {
        source->at++;
        next = next_byte(table);
    }
    if (next != '{') return unexpected(table, next, "an object");
    self->after_element = true;
    return take_extent(source, 0, false, &json) == EXTENT_WHOLE ? parse_record(table, self, json) : broken(table, json);
}

static bool line_is_over(input_source *source) {
    size_t lines = source->lines;
    return skip_blanks(source) == EOF || source->lines > lines;
}

/* Reads a record that is in no array. Returns READ_END if an array opens instead. */
static read_result read_outermost(input_table *table, json_records *self, int next, bool expects_features) {
    input_source *source = &table->source;
    bool first = !self->begun;
    self->begun = true;
    text json;
    if (self->by_lines) return source_line(source, &json) ? parse_record(table, self, json) : READ_ERROR;
    if (next == '[') {
        source->at++;
        self->in_array = true;
        return READ_END;
    }
    if (next != '{') return unexpected(table, next, "an object");
    extent extent = take_extent(source, 0, first || expects_features, &json);
    if (extent == EXTENT_BROKEN) return broken(table, json);
    if (extent == EXTENT_TO_FEATURES) {
        self->in_array = self->in_collection = true;
        return read_envelope(table, self, "", json, "]}") ? READ_END : READ_ERROR;
    }
    bool one_line = source->lines + 1 == table->place;
    read_result result = parse_record(table, self, json);
    bool is_collection = result == READ_ROW &&
                         json_is_text(json_object_get(self->record, "type"), "FeatureCollection") &&
                         json_is_array(json_object_get(self->record, "features"));
    self->by_lines = first && one_line && !is_collection && line_is_over(source);
    return result;
}

read_result json_records_read(input_table *table, json_records *self, bool expects_features) {
    read_result result = READ_END;
    while (result == READ_END) {
        int next = next_byte(table);
        if (next == EOF && !self->in_array) break;
        result = self->in_array ? read_element(table, self) : read_outermost(table, self, next, expects_features);
    }
    return result;
}

void json_records_release(json_records *self) {
    json_decref(self->record);
    json_decref(self->crs);
    free(self->written);
}
