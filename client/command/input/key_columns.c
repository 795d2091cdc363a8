#include "input/key_columns.h"

#include "base/column_names.h"
#include "base/values.h"

static text name_of(const input_table *table, size_t column) {
    return znear_client_text_of(table->columns[column].name);
}

/* Finds a column by name, preferring an exact match of letter case. Sets NO_COLUMN if there is none; fails on two. */
static bool find_named(input_table *table, text name, size_t *found) {
    size_t matches = 0, exact_matches = 0;
    *found = NO_COLUMN;
    for (size_t i = 0; i < table->column_count && name.size > 0; i++) {
        if (!name_is(name, table->columns[i].name)) continue;
        bool exact = memcmp(name.bytes, table->columns[i].name, name.size) == 0;
        if (exact || matches == 0) *found = i;
        matches++;
        exact_matches += exact;
    }
    return matches <= 1 || exact_matches == 1 || file_error(table, "it has two columns named %.*s", TEXT_ARGS(name));
}

/* Finds the column that an option gives by its name, or else by its number from 1. */
static bool find_given(input_table *table, text name, size_t *found) {
    uint64_t number;
    if (!find_named(table, name, found)) return false;
    if (*found == NO_COLUMN && read_id(name, &number) && number - 1 < table->column_count) *found = number - 1;
    return *found != NO_COLUMN || file_error(table, "it has no column '%.*s'%s", TEXT_ARGS(name),
                                             table->headless ? "; without a header, they are 1, 2, ..." : "");
}

bool plan_id(input_table *table, size_t *column) {
    const char *given = table->options.id;
    if (given == NULL) return find_named(table, znear_client_text_of("id"), column);
    if (strcmp(given, "none") == 0) {
        *column = NO_COLUMN;
        return true;
    }
    return find_given(table, znear_client_text_of(given), column);
}

static bool add_axis(input_table *table, point_plan *plan, size_t column) {
    if (plan->dimension == MAX_DIMENSION)
        return file_error(table, "it has more than %d coordinates to a point; choose some with --coords",
                          MAX_DIMENSION);
    plan->columns[plan->dimension++] = column;
    return true;
}

static bool choose_given(input_table *table, point_plan *plan) {
    for (const char *at = table->options.coords;; at++) {
        text name = {at, strcspn(at, ",")};
        size_t column;
        if (!find_given(table, trimmed(name), &column)) return false;
        for (size_t axis = 0; axis < plan->dimension; axis++) plan->is_usage_error |= plan->columns[axis] == column;
        if (plan->is_usage_error) return file_error(table, "--coords names %.*s twice", TEXT_ARGS(name));
        if (!add_axis(table, plan, column)) return false;
        if (*(at += name.size) == '\0') break;
    }
    plan->is_usage_error = plan->dimension == 2 && (is_longitude_name(name_of(table, plan->columns[0])) ||
                                                    is_latitude_name(name_of(table, plan->columns[1])));
    return !plan->is_usage_error || file_error(table, "--coords takes the latitude first, then the longitude");
}

static bool choose_unnamed(input_table *table, const destination *destination, size_t id_column, point_plan *plan) {
    size_t available = table->column_count - (id_column != NO_COLUMN);
    bool first_three =
        table->is_point_cloud && !destination->every_column && destination->config.dimension != available;
    size_t most = first_three ? 3 : available;
    for (size_t column = 0; column < table->column_count && plan->dimension < most; column++)
        if (column != id_column && !add_axis(table, plan, column)) return false;
    return true;
}

static bool find_one(input_table *table, bool (*is_wanted)(text name), size_t *found) {
    *found = NO_COLUMN;
    for (size_t i = 0; i < table->column_count; i++) {
        if (!is_wanted(name_of(table, i))) continue;
        if (*found != NO_COLUMN)
            return file_error(table, "it has both %s and %s; choose with --coords", table->columns[*found].name,
                              table->columns[i].name);
        *found = i;
    }
    return true;
}

static bool choose_axes(input_table *table, point_plan *plan) {
    static const char *const letters[] = {"x", "y", "z"};
    for (size_t column; plan->dimension < COUNT_OF(letters); plan->columns[plan->dimension++] = column) {
        if (!find_named(table, znear_client_text_of(letters[plan->dimension]), &column)) return false;
        if (column == NO_COLUMN) break;
    }
    if (plan->dimension > 0) return true;
    for (size_t column; find_named(table, znear_client_text_of(axis_name(plan->dimension, false)), &column);) {
        if (column == NO_COLUMN) return true;
        if (!add_axis(table, plan, column)) break;
    }
    return false;
}

static bool lacks_coordinates(input_table *table, const char *wanted) {
    char names[200] = "";
    for (size_t i = 0, size = 0; i < table->column_count && size < sizeof names; i++)
        size +=
            (size_t)snprintf(names + size, sizeof names - size, "%s'%s'", i > 0 ? ", " : "", table->columns[i].name);
    return file_error(table, "it has no columns named %s; name the coordinates with --coords (it has %s)", wanted,
                      table->column_count > 0 ? names : "none");
}

static bool choose_by_name(input_table *table, bool may_be_geo, point_plan *plan) {
    size_t lat = 0, lon = 1;
    if (may_be_geo && !table->is_geojson &&
        (!find_one(table, is_latitude_name, &lat) || !find_one(table, is_longitude_name, &lon)))
        return false;
    if (may_be_geo && lat != NO_COLUMN && lon != NO_COLUMN)
        return add_axis(table, plan, lat) && add_axis(table, plan, lon);
    /* x and y do not say which is the latitude. */
    if (!plan->geo && !choose_axes(table, plan)) return false;
    return plan->dimension > 0 || lacks_coordinates(table, plan->geo    ? "lat and lon"
                                                           : may_be_geo ? "lat and lon, or x, y, z, or x0, x1, ..."
                                                                        : "x, y, z or x0, x1, ...");
}

bool plan_points(input_table *table, const destination *destination, size_t id_column, point_plan *plan) {
    plan->dimension = 0;
    plan->is_usage_error = false;
    plan->geo = destination->config.metric == ZNEAR_CLIENT_GEO;
    bool may_be_geo = plan->geo || destination->space_is_open;
    bool by_place = table->headless || destination->every_column;
    bool chosen = table->options.coords != NULL ? choose_given(table, plan)
                  : by_place                    ? choose_unnamed(table, destination, id_column, plan)
                                                : choose_by_name(table, may_be_geo, plan);
    if (!chosen) return false;
    plan->geo |= may_be_geo && plan->dimension == 2 && is_latitude_name(name_of(table, plan->columns[0])) &&
                 is_longitude_name(name_of(table, plan->columns[1]));
    size_t wanted = plan->geo ? 2 : destination->config.dimension;
    if (plan->dimension == 0) return file_error(table, "it has no column left for coordinates");
    return wanted == 0 || wanted == plan->dimension ||
           file_error(table, "its points have %zu coordinates, but the index has %zu; choose columns with --coords",
                      plan->dimension, wanted);
}

/* A declared field named like the expiry takes the column, unless the file has another column for that field. */
bool is_expiry_column(const input_table *table, const destination *destination, size_t column) {
    return name_is(name_of(table, column), EXPIRY_NAME) &&
           (config_field(&destination->config, table->columns[column].name) == NULL ||
            table_find(table, znear_client_text_of(FIELD_PREFIX EXPIRY_NAME)) != NO_COLUMN);
}
