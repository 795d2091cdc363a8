/* Only strings and brackets are followed here, to find where a record ends. Jansson judges all the rest. */
#include "input/json_records.h"

#include "values.h"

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

/* Checks a part of a collection, made whole by what is put around it. */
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

/* READ_END is the array's. */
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

/* READ_END if it opens an array. */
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

read_result json_records_read(input_table *table, json_records *self, json_t **record) {
    read_result result = READ_END;
    while (result == READ_END) {
        int next = next_byte(table);
        if (next == EOF && !self->in_array) break;
        result = self->in_array ? read_element(table, self, record) : read_outermost(table, self, next, record);
    }
    return result;
}
