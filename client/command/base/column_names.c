#include "base/column_names.h"

#include <strings.h>
#include <unictype.h>
#include <unistr.h>

#include "base/values.h"

bool name_is(text name, const char *wanted) {
    return name.size == strlen(wanted) && (name.size == 0 || strncasecmp(name.bytes, wanted, name.size) == 0);
}

static const char *const LATITUDE_WORDS[] = {"lat", "latitude", NULL};
static const char *const LONGITUDE_WORDS[] = {"lon", "lng", "long", "longitude", NULL};

/* As in decimalLatitude and GPSLatitude. */
static bool starts_word(ucs4_t previous, ucs4_t character, text rest) {
    ucs4_t next = 0;
    if (rest.size > 0) u8_mbtouc(&next, (const uint8_t *)rest.bytes, rest.size);
    return uc_is_upper(character) && (uc_is_lower(previous) || uc_is_lower(next));
}

/* Takes the first word off a name. It is empty if there is none. */
static text take_name_word(text *name) {
    text word = {name->bytes, 0};
    for (ucs4_t character, previous = 0; name->size > 0; previous = character) {
        size_t size = (size_t)u8_mbtouc(&character, (const uint8_t *)name->bytes, name->size);
        bool belongs = uc_is_alnum(character);
        text rest = {name->bytes + size, name->size - size};
        if (word.size > 0 && (!belongs || starts_word(previous, character, rest))) break;
        *name = rest;
        word = belongs ? (text){word.bytes, word.size + size} : (text){name->bytes, 0};
    }
    return word;
}

/* The first word of the name that is one of `wanted`, which ends with NULL. Its bytes are NULL if there is none. */
static text find_word(text name, const char *const *wanted) {
    for (text word; (word = take_name_word(&name)).size > 0;)
        for (const char *const *each = wanted; *each != NULL; each++)
            if (name_is(word, *each)) return word;
    return (text){NULL, 0};
}

bool name_has_word(text name, const char *word) {
    return find_word(name, (const char *const[]){word, NULL}).bytes != NULL;
}

bool is_latitude_name(text name) {
    return find_word(name, LATITUDE_WORDS).bytes != NULL;
}

bool is_longitude_name(text name) {
    return find_word(name, LONGITUDE_WORDS).bytes != NULL;
}

/* The name's words but the first of `wanted`, each with a space after it; NULL if it has none of those. It is yours. */
static char *other_words(text name, const char *const *wanted) {
    const char *found = find_word(name, wanted).bytes;
    if (found == NULL) return NULL;
    char *others = allocate(name.size, 2), *end = others;
    for (text word; (word = take_name_word(&name)).size > 0;)
        if (word.bytes != found) end = stpcpy(mempcpy(end, word.bytes, word.size), " ");
    return others;
}

static bool is_bare(text name, const char *const *wanted) {
    char *others = other_words(name, wanted);
    bool bare = others != NULL && *others == '\0';
    free(others);
    return bare;
}

static size_t collect_pairs(const text *names, size_t count, bool bare, name_pair *pairs, size_t most) {
    char **longitudes = allocate(count, sizeof(char *));
    for (size_t i = 0; i < count; i++) longitudes[i] = other_words(names[i], LONGITUDE_WORDS);
    size_t found = 0;
    for (size_t i = 0; i < count && found < most; i++) {
        char *others = other_words(names[i], LATITUDE_WORDS);
        bool is_wanted = others != NULL && (*others == '\0') == bare;
        for (size_t j = 0; is_wanted && j < count && found < most; j++)
            if (j != i && longitudes[j] != NULL && strcasecmp(others, longitudes[j]) == 0)
                pairs[found++] = (name_pair){i, j, bare};
        free(others);
    }
    for (size_t i = 0; i < count; i++) free(longitudes[i]);
    free((void *)longitudes);
    return found;
}

size_t find_name_pairs(const text *names, size_t count, name_pair *pairs, size_t most) {
    size_t bare = collect_pairs(names, count, true, pairs, most);
    return bare > 0 ? bare : collect_pairs(names, count, false, pairs, most);
}

bool is_axis_name(text name) {
    return name_is(name, "x") || name_is(name, "y") || name_is(name, "z") || numbered_axis(name) != SIZE_MAX;
}

bool read_column_range(text given, size_t *first, size_t *last) {
    const char *dash = memchr(given.bytes, '-', given.size);
    text low = {given.bytes, dash != NULL ? (size_t)(dash - given.bytes) : given.size};
    text high = dash != NULL ? (text){dash + 1, given.size - low.size - 1} : low;
    uint64_t from, to;
    if (!read_id(low, &from) || !read_id(high, &to) || from == 0 || to < from) return false;
    *first = from - 1;
    *last = to - 1;
    return true;
}

size_t numbered_axis(text name) {
    uint64_t axis;
    bool numbered =
        name.size > 1 && (name.bytes[0] | 0x20) == 'x' && read_id((text){name.bytes + 1, name.size - 1}, &axis);
    return numbered ? axis : SIZE_MAX;
}

const char *axis_name(size_t axis, bool geo) {
    static char name[32];
    snprintf(name, sizeof name, "x%zu", axis);
    return !geo ? name : axis == 0 ? "lat" : "lon";
}

/* A bare latitude and longitude win over x, y and z, and both win over other pairs. What loses is free. */
static bool is_taken(const char *string, bool geo) {
    for (; starts_with(string, FIELD_PREFIX); geo = false) string += strlen(FIELD_PREFIX);
    text name = znear_client_text_of(string);
    return (is_axis_name(name) && !geo) || is_bare(name, LATITUDE_WORDS) || is_bare(name, LONGITUDE_WORDS) ||
           name_is(name, "id") || name_is(name, EXPIRY_NAME) || name_is(name, ID_TYPE_NAME) ||
           starts_with(string, ABSENT_PREFIX);
}

char *column_of_field(const char *field, bool geo) {
    return format_text("%s%s", is_taken(field, geo) ? FIELD_PREFIX : "", field);
}

const char *field_of_column(const char *column) {
    return starts_with(column, FIELD_PREFIX) && is_taken(column, false) ? column + strlen(FIELD_PREFIX) : column;
}

const znear_client_field *config_field(const znear_client_config *config, const char *name) {
    for (size_t i = 0; i < config->field_count; i++)
        if (strcmp(config->fields[i].name, name) == 0) return &config->fields[i];
    return NULL;
}
