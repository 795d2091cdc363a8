#include "base/column_names.h"

#include <strings.h>

#include "base/values.h"

bool name_is(text name, const char *wanted) {
    return name.size == strlen(wanted) && (name.size == 0 || strncasecmp(name.bytes, wanted, name.size) == 0);
}

bool is_latitude_name(text name) {
    return name_is(name, "lat") || name_is(name, "latitude");
}

bool is_longitude_name(text name) {
    return name_is(name, "lon") || name_is(name, "lng") || name_is(name, "long") || name_is(name, "longitude");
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

/* Latitude and longitude win over x, y and z, so beside them those names are free. */
static bool is_taken(const char *string, bool geo) {
    for (; starts_with(string, FIELD_PREFIX); geo = false) string += strlen(FIELD_PREFIX);
    text name = znear_client_text_of(string);
    bool is_axis = name_is(name, "x") || name_is(name, "y") || name_is(name, "z") || numbered_axis(name) != SIZE_MAX;
    return (is_axis && !geo) || is_latitude_name(name) || is_longitude_name(name) || name_is(name, "id") ||
           name_is(name, EXPIRY_NAME) || name_is(name, ID_TYPE_NAME) || starts_with(string, ABSENT_PREFIX);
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
