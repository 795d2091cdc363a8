#include "resp/commands/search_request.h"

#include <math.h>

#include "digits.h"

typedef struct search_reader {
    const znear_text *at, *end; /* the words that are left */
    int variant;
    arena *arena;
    search *search;
    error *error;
    bool has_centre;
} search_reader;

static size_t words_left(const search_reader *self) {
    return (size_t)(self->end - self->at);
}

static bool had_memory(const search_reader *self) {
    return !self->arena->failed || FAIL_MEMORY(self->error);
}

/* ---- Where ---- */

static bool read_from_member(search_reader *self) {
    if (self->has_centre || self->search->shape == SHAPE_POLYGON) return FAIL_SYNTAX(self->error);
    self->search->member = *self->at++;
    return true;
}

static bool read_from_position(search_reader *self) {
    if (self->search->member.bytes != NULL || self->search->shape == SHAPE_POLYGON) return FAIL_SYNTAX(self->error);
    self->has_centre = true;
    self->at += 2;
    return read_position(self->at - 2, &self->search->centre, self->error);
}

static bool set_shape(search_reader *self, search_shape shape) {
    if (self->search->shape != SHAPE_NONE && self->search->shape != shape) return FAIL_SYNTAX(self->error);
    self->search->shape = shape;
    return true;
}

static bool read_length(search_reader *self, const char *name, double *length) {
    return word_to_double(*self->at++, length) || FAIL(self->error, INVALID, "need numeric %s", name);
}

static bool read_radius(search_reader *self) {
    search *search = self->search;
    if (!set_shape(self, SHAPE_RADIUS) || !read_length(self, "radius", &search->radius)) return false;
    if (search->radius < 0) return FAIL(self->error, INVALID, "radius cannot be negative");
    if (!read_unit(*self->at++, &search->unit, self->error)) return false;
    search->radius *= search->unit;
    return true;
}

static bool read_box(search_reader *self) {
    search *search = self->search;
    if (!set_shape(self, SHAPE_BOX) || !read_length(self, "width", &search->width) ||
        !read_length(self, "height", &search->height))
        return false;
    if (search->width < 0 || search->height < 0)
        return FAIL(self->error, INVALID, "height or width cannot be negative");
    if (!read_unit(*self->at++, &search->unit, self->error)) return false;
    search->width *= search->unit;
    search->height *= search->unit;
    return true;
}

static bool read_polygon(search_reader *self) {
    search *search = self->search;
    int64_t given;
    if (self->has_centre || search->member.bytes != NULL) return FAIL_SYNTAX(self->error);
    if (!set_shape(self, SHAPE_POLYGON)) return false;
    if (!word_to_integer(*self->at++, &given)) return FAIL(self->error, INVALID, "invalid number of vertices");
    if (given < 3 || (uint64_t)given > words_left(self) / 2)
        return FAIL(self->error, INVALID, "GEOSEARCH BYPOLYGON must have at least 3 vertices");
    size_t count = (size_t)given;
    double *lat = ARENA_ARRAY(self->arena, double, count + 1);
    double *lon = ARENA_ARRAY(self->arena, double, count + 1);
    search->ring = ARENA_ARRAY(self->arena, Znear__Points, 1);
    if (!had_memory(self)) return false;
    for (size_t i = 0; i <= count; i++) {
        position vertex;
        if (!read_position(self->at + 2 * (i % count), &vertex, self->error)) return false;
        lat[i] = vertex.lat;
        lon[i] = vertex.lon;
    }
    self->at += 2 * count;
    *search->ring = (Znear__Points){PROTOBUF_C_MESSAGE_INIT(&znear__points__descriptor), .n_lat = count + 1, .lat = lat,
                                    .n_lon = count + 1, .lon = lon};
    search->centre = redis_polygon_centre(lat, lon, count);
    return true;
}

/* ---- The filter ---- */

static bool read_where(search_reader *self) {
    if (self->search->where != NULL) return FAIL_SYNTAX(self->error);
    Znear__Filter *filter = self->search->where = ARENA_ARRAY(self->arena, Znear__Filter, 1);
    if (!had_memory(self)) return false;
    *filter = (Znear__Filter)ZNEAR__FILTER__INIT;
    filter->expression = binary_of_text(*self->at++);
    filter->parameters = ARENA_ARRAY(self->arena, Znear__Value *, MIN(words_left(self), ZNEAR_MAX_FILTER_TESTS));
    return had_memory(self) && (filter->expression.len > 0 || FAIL(self->error, INVALID, "WHERE is empty"));
}

/* A number with a leading zero is a code, and so is text. */
static void read_value(znear_text word, bool as_text, Znear__Value *value) {
    bool is_code = word.size > 1 && word.bytes[0] == '0' && word.bytes[1] >= '0' && word.bytes[1] <= '9';
    *value = (Znear__Value)ZNEAR__VALUE__INIT;
    if (!as_text && word_to_integer(word, &value->integer)) {
        value->value_case = ZNEAR__VALUE__VALUE_INTEGER;
    } else if (!as_text && !is_code && digits_to_double(word.bytes, word.size, &value->real)) {
        value->value_case = ZNEAR__VALUE__VALUE_REAL;
    } else {
        value->value_case = ZNEAR__VALUE__VALUE_TEXT;
        value->text = binary_of_text(word);
    }
}

static bool read_values(search_reader *self, bool as_text) {
    Znear__Filter *filter = self->search->where;
    int64_t count;
    if (filter == NULL) return FAIL(self->error, INVALID, "parameters must follow a WHERE");
    if (!read_integer(*self->at++, &count, self->error)) return false;
    if ((uint64_t)count > words_left(self)) return FAIL_SYNTAX(self->error);
    if (filter->n_parameters + (size_t)count > ZNEAR_MAX_FILTER_TESTS)
        return FAIL(self->error, LIMIT, "a filter has at most %d parameters", ZNEAR_MAX_FILTER_TESTS);
    Znear__Value *values = ARENA_ARRAY(self->arena, Znear__Value, (size_t)count);
    if (!had_memory(self)) return false;
    for (int64_t i = 0; i < count; i++) {
        read_value(*self->at++, as_text, &values[i]);
        filter->parameters[filter->n_parameters++] = &values[i];
    }
    return true;
}

static bool read_parameters(search_reader *self) {
    return read_values(self, false);
}

static bool read_text_parameters(search_reader *self) {
    return read_values(self, true);
}

/* ---- Options ---- */

static bool read_count(search_reader *self) {
    int64_t count;
    if (!read_integer(*self->at++, &count, self->error)) return false;
    self->search->count = (uint64_t)count;
    return count > 0 || FAIL(self->error, INVALID, "COUNT must be > 0");
}

/* GEOSEARCHSTORE has its destination first, and a bare STOREDIST. GEORADIUS has it behind STORE or STOREDIST. */
static bool read_store(search_reader *self, znear_text option) {
    bool has_keywords = self->variant & SEARCH_HAS_KEYWORDS;
    self->search->stores_distances = word_is(option, "storedist");
    if (!(self->variant & SEARCH_MAY_STORE) || (has_keywords ? !self->search->stores_distances : words_left(self) == 0))
        return FAIL_SYNTAX(self->error);
    if (!has_keywords) self->search->destination = *self->at++;
    return true;
}

static bool read_flag(search *search, znear_text option) {
    if (word_is(option, "asc"))
        search->descending = false;
    else if (word_is(option, "desc"))
        search->descending = true;
    else if (word_is(option, "withdist"))
        search->with_distance = true;
    else if (word_is(option, "withcoord"))
        search->with_position = true;
    else if (word_is(option, "withhash"))
        search->with_score = true;
    else if (word_is(option, "any"))
        search->any = true;
    else
        return false;
    return true;
}

static bool read_option(search_reader *self) {
    static const struct {
        znear_text name;
        bool (*read)(search_reader *self);
        size_t least_words; /* that follow it */
        bool in_georadius;
    } options[] = {
        {LITERAL("fromlonlat"), read_from_position, 2},
        {LITERAL("byradius"), read_radius, 2},
        {LITERAL("count"), read_count, 1, true},
        {LITERAL("frommember"), read_from_member, 1},
        {LITERAL("bybox"), read_box, 3},
        {LITERAL("bypolygon"), read_polygon, 1},
        {LITERAL("where"), read_where, 1},
        {LITERAL("params"), read_parameters, 1},
        {LITERAL("textparams"), read_text_parameters, 1},
    };

    znear_text option = *self->at++;
    if (read_flag(self->search, option)) return true;
    for (size_t i = 0; i < COUNT_OF(options); i++) {
        if (!word_matches(option, options[i].name)) continue;
        bool is_allowed = options[i].in_georadius || (self->variant & SEARCH_HAS_KEYWORDS);
        return is_allowed && words_left(self) >= options[i].least_words ? options[i].read(self)
                                                                        : FAIL_SYNTAX(self->error);
    }
    return word_is(option, "store") || word_is(option, "storedist") ? read_store(self, option)
                                                                    : FAIL_SYNTAX(self->error);
}

static bool check_whole(const search_reader *self, znear_text name) {
    const search *search = self->search;
    if (search->destination.bytes != NULL && (search->with_distance || search->with_score || search->with_position))
        return FAIL(self->error, INVALID, "%s is not compatible with WITHDIST, WITHHASH and WITHCOORD options",
                    self->variant & SEARCH_HAS_KEYWORDS ? "GEOSEARCHSTORE" : "STORE option in GEORADIUS");
    if (!self->has_centre && search->member.bytes == NULL && search->shape != SHAPE_POLYGON)
        return FAIL(self->error, INVALID, "exactly one of FROMMEMBER or FROMLONLAT can be specified for %.*s",
                    TEXT_ARGS(name));
    if (search->shape == SHAPE_NONE && search->count == 0)
        return FAIL(self->error, INVALID,
                    "exactly one of BYRADIUS, BYBOX and BYPOLYGON can be specified for %.*s, or else COUNT",
                    TEXT_ARGS(name));
    return !search->any || search->count > 0 || FAIL(self->error, INVALID, "the ANY argument requires COUNT argument");
}

bool search_read(const resp_command *command, arena *arena, search *search, error *error) {
    int variant = command->spec->variant;
    search_reader self = {command->words + 1, command->words + command->count, variant, arena, search, error};
    *search = (struct search){.unit = 1};
    if (variant == (SEARCH_HAS_KEYWORDS | SEARCH_MAY_STORE)) search->destination = *self.at++;
    search->key = *self.at++;
    if (!(variant & SEARCH_HAS_KEYWORDS) &&
        !((variant & SEARCH_BY_MEMBER ? read_from_member : read_from_position)(&self) && read_radius(&self)))
        return false;
    while (self.at != self.end)
        if (!read_option(&self)) return false;
    return check_whole(&self, command->words[0]);
}
