#include "input/key_columns.h"

#include <ctype.h>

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

/* Frees the message. */
static bool report_missing(input_table *table, char *message) {
    table->is_undecided = table->rows_name_columns;
    if (table->is_undecided)
        row_error(table, NO_COLUMN, "%s", message);
    else
        file_error(table, "%s", message);
    free(message);
    return false;
}

/* Finds the columns that an option gives by a name, or else by a number from 1 or a range of them. */
static bool find_given(input_table *table, text name, size_t *first, size_t *last) {
    if (!find_named(table, name, first)) return false;
    *last = *first;
    if (*first != NO_COLUMN || (read_column_range(name, first, last) && *last < table->column_count)) return true;
    if (*last != NO_COLUMN)
        return file_error(table, "it has no column %zu, but only %zu", *last + 1, table->column_count);
    return report_missing(table, format_text("it has no column '%.*s'%s", TEXT_ARGS(name),
                                             table->headless ? "; without a header, they are 1, 2, ..." : ""));
}

bool plan_id(input_table *table, size_t *column) {
    const char *given = table->options.id;
    if (given == NULL) return find_named(table, znear_client_text_of("id"), column);
    if (strcmp(given, "none") == 0) {
        *column = NO_COLUMN;
        return true;
    }
    size_t last;
    return find_given(table, znear_client_text_of(given), column, &last) &&
           (last == *column || file_error(table, "--id takes one column"));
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
        size_t first, last;
        if (!find_given(table, trimmed(name), &first, &last)) return false;
        for (size_t axis = 0; axis < plan->dimension; axis++)
            plan->is_usage_error |= plan->columns[axis] >= first && plan->columns[axis] <= last;
        if (plan->is_usage_error) return file_error(table, "--coords names %.*s twice", TEXT_ARGS(name));
        for (size_t column = first; column <= last; column++)
            if (!add_axis(table, plan, column)) return false;
        at += name.size;
        if (*at == '\0') return true;
    }
}

/* Whether the names hold "lat" and "lon" anywhere, as INTPTLAT and Longitud do. That is enough to stop, not to choose.
 */
static bool suggest_degrees(text latitude, text longitude) {
    return strcasestr(latitude.bytes, "lat") != NULL &&
           (strcasestr(longitude.bytes, "lon") != NULL || strcasestr(longitude.bytes, "lng") != NULL);
}

/* A number may follow, as in x1 and y1. */
static bool names_axis(text name, const char *letter, const char *word) {
    while (name.size > 0 && isdigit((unsigned char)name.bytes[name.size - 1])) name.size--;
    return name_has_word(name, letter) || name_has_word(name, word);
}

/* On the globe x is the longitude. A name with words for both, as long_range_lat, says nothing, nor do x0 and x1. */
static bool is_longitude_first(text first, text second, bool geo) {
    bool first_is_east = geo && names_axis(first, "x", "easting") && !names_axis(second, "x", "easting");
    bool second_is_north = geo && names_axis(second, "y", "northing") && !names_axis(first, "y", "northing");
    bool seems_swapped = geo && suggest_degrees(second, first) && !suggest_degrees(first, second);
    return (!is_latitude_name(first) && (is_longitude_name(first) || first_is_east || seems_swapped)) ||
           (!is_longitude_name(second) && (is_latitude_name(second) || second_is_north));
}

static bool check_given_pair(input_table *table, point_plan *plan) {
    if (plan->dimension != 2) return true;
    text first = name_of(table, plan->columns[0]), second = name_of(table, plan->columns[1]);
    plan->is_usage_error = is_longitude_first(first, second, plan->geo);
    if (plan->is_usage_error)
        return file_error(table, "--coords takes the latitude first, then the longitude: --coords %.*s,%.*s",
                          TEXT_ARGS(second), TEXT_ARGS(first));
    plan->is_usage_error = !plan->geo && !(is_latitude_name(first) && is_longitude_name(second)) &&
                           (suggest_degrees(first, second) || suggest_degrees(second, first));
    return !plan->is_usage_error || file_error(table, "%.*s and %.*s may be degrees; if so add --geo, and else --dim 2",
                                               TEXT_ARGS(first), TEXT_ARGS(second));
}

static bool choose_unnamed(input_table *table, const destination *destination, size_t id_column, point_plan *plan) {
    size_t available = table->column_count - (id_column != NO_COLUMN);
    bool first_three =
        table->is_point_cloud && !destination->every_column && destination->config.dimension != available;
    size_t most = first_three ? 3 : available;
    for (size_t column = 0; column < table->column_count && plan->dimension < most; column++) {
        bool is_label = table->headless && name_of(table, column).size > 0;
        if (column != id_column && !is_label && !add_axis(table, plan, column)) return false;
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

enum { LIST_ROOM = 300, MOST_LISTED = 8 };

static void add_to_list(char list[LIST_ROOM], const char *between, const char *name) {
    size_t size = strlen(list);
    snprintf(list + size, LIST_ROOM - size, "%s%s", size > 0 ? between : "", name);
}

/* Whether the header looks like a row with a word and then its vector. */
static bool has_numbers_for_names(const input_table *table) {
    bool numbers = table->column_count > 2 && table->separator != 0;
    for (size_t i = 1; i < table->column_count && numbers; i++) numbers = read_double(name_of(table, i), &(double){0});
    return numbers;
}

static bool lacks_coordinates(input_table *table, const char *wanted) {
    if (has_numbers_for_names(table) && table->options.id == NULL)
        return file_error(table,
                          "its first row is a word and then numbers; if that is a point, add --id 1, or for "
                          "queries --coords 2-%zu",
                          table->column_count);
    char names[LIST_ROOM] = "";
    for (size_t i = 0; i < table->column_count; i++) add_to_list(names, "', '", table->columns[i].name);
    const char *how = table->options.space == SPACE_OPEN ? ", and add --geo for degrees" : "";
    return report_missing(table,
                          format_text("it has no columns named %s; name the coordinates with --coords (it has '%s')%s",
                                      wanted, names, how));
}

static bool choose_pair(input_table *table, const name_pair *pairs, size_t count, point_plan *plan) {
    char list[LIST_ROOM] = "";
    for (size_t i = 0; i < count; i++) {
        add_to_list(list, " or --coords ", table->columns[pairs[i].latitude].name);
        add_to_list(list, ",", table->columns[pairs[i].longitude].name);
    }
    if (count > 1) return file_error(table, "it has several latitudes and longitudes; choose with --coords %s", list);
    plan->is_guess = !pairs->is_bare;
    return add_axis(table, plan, pairs->latitude) && add_axis(table, plan, pairs->longitude);
}

static packed_point packed_point_in(const input_table *table, size_t column) {
    const cell *cell = &table->cells[column];
    return cell_has_text(cell) ? read_packed_point(cell->text, NULL, 0) : (packed_point){PACKING_NONE};
}

/* Whether the column is named for whole points, but this row has none in it. */
static bool lacks_packed_point(const input_table *table, size_t column) {
    static const char *const names[] = {"wkt", "geom", "the_geom", "geometry", "embedding", "vector"};
    const cell *cell = &table->cells[column];
    bool is_named = false;
    for (size_t i = 0; i < COUNT_OF(names); i++) is_named |= name_is(name_of(table, column), names[i]);
    return is_named && packed_point_in(table, column).packing == PACKING_NONE &&
           (cell->kind == CELL_ABSENT || (cell_has_text(cell) && !read_double(cell->text, &(double){0})));
}

static bool choose_packed(input_table *table, const destination *destination, point_plan *plan) {
    char list[LIST_ROOM] = "";
    size_t count = 0;
    for (size_t column = 0; column < table->column_count; column++) {
        packed_point packed = packed_point_in(table, column);
        size_t wanted = destination->config.dimension;
        bool is_vector =
            packed.packing == PACKING_LIST && !plan->geo && (wanted == 0 ? packed.count > 1 : packed.count == wanted);
        bool is_left_empty =
            destination->space_is_open && table->cells[column].kind == CELL_ABSENT && lacks_packed_point(table, column);
        if (packed.packing != PACKING_WKT && !is_vector && !is_left_empty) continue;
        add_to_list(list, " or --coords ", table->columns[column].name);
        plan->columns[0] = column;
        count++;
    }
    for (size_t column = 0; column < table->column_count && count == 0; column++) {
        plan->columns[0] = column;
        count = lacks_packed_point(table, column);
    }
    plan->dimension = count > 0;
    plan->is_guess = true;
    return count <= 1 || file_error(table, "several of its columns hold points; choose with --coords %s", list);
}

static bool choose_by_name(input_table *table, const destination *destination, bool has_row, point_plan *plan) {
    bool may_be_geo = plan->geo || destination->space_is_open;
    name_pair pairs[MOST_LISTED];
    text *names = allocate(table->column_count, sizeof *names);
    for (size_t i = 0; i < table->column_count; i++) names[i] = name_of(table, i);
    size_t count = may_be_geo ? find_name_pairs(names, table->column_count, pairs, COUNT_OF(pairs)) : 0;
    free(names);
    if (count > 0 && pairs->is_bare) return choose_pair(table, pairs, count, plan);
    /* x and y do not say which is the latitude. */
    if (!plan->geo && !choose_axes(table, plan)) return false;
    if (plan->dimension > 0) return true;
    if (count > 0) return choose_pair(table, pairs, count, plan);
    if (has_row && !choose_packed(table, destination, plan)) return false;
    return plan->dimension > 0 || lacks_coordinates(table, plan->geo    ? "lat and lon"
                                                           : may_be_geo ? "lat and lon, or x, y, z, or x0, x1, ..."
                                                                        : "x, y, z or x0, x1, ...");
}

/* If the one chosen column holds a whole point, makes it the column of every axis. A list of two may be a latitude and
 * a longitude in either order, so it is not taken for x,y unasked. */
static bool unpack(input_table *table, const destination *destination, point_plan *plan) {
    size_t column = plan->columns[0], wanted = destination->config.dimension;
    packed_point packed = plan->packed = packed_point_in(table, column);
    const cell *cell = &table->cells[column];
    table->is_undecided = cell->kind == CELL_ABSENT || lacks_packed_point(table, column);
    if (cell->kind == CELL_ABSENT) return row_error(table, column, "the coordinate is missing");
    if (table->is_undecided)
        return row_error(table, column, "'%.*s' is neither a list of numbers nor a POINT", TEXT_ARGS(cell->text));
    if (packed.packing == PACKING_NONE) return true;
    if (packed.packing == PACKING_LIST && (plan->geo || (destination->space_is_open && packed.count == 2)))
        return file_error(table,
                          "the lists in %.64s do not say which number is a latitude; give lat and lon columns of their "
                          "own, or if the lists are x,y, load them with --dim 2",
                          table->columns[column].name);
    plan->geo |= packed.packing == PACKING_WKT && destination->space_is_open;
    size_t axes = packed.packing == PACKING_WKT && (plan->geo || wanted == 2) ? 2 : packed.axes;
    while (plan->dimension < axes)
        if (!add_axis(table, plan, column)) return false;
    return true;
}

static bool choose_columns(input_table *table, const destination *destination, size_t id_column, bool has_row,
                           point_plan *plan) {
    if (table->options.coords != NULL)
        return choose_given(table, plan) && (table->options.space == SPACE_FLAT || check_given_pair(table, plan));
    if (table->headless || destination->every_column) return choose_unnamed(table, destination, id_column, plan);
    for (size_t column = 0; column < table->geometry_axes; column++) add_axis(table, plan, column);
    return plan->dimension > 0 || choose_by_name(table, destination, has_row, plan);
}

bool plan_points(input_table *table, const destination *destination, size_t id_column, bool has_row, point_plan *plan) {
    *plan = (point_plan){.geo = table->options.space == SPACE_GEO};
    if (!choose_columns(table, destination, id_column, has_row, plan)) return false;
    if (plan->dimension == 0) return file_error(table, "it has no column left for coordinates");
    plan->geo |= destination->space_is_open && plan->dimension == 2 &&
                 is_latitude_name(name_of(table, plan->columns[0])) &&
                 is_longitude_name(name_of(table, plan->columns[1]));
    if (plan->dimension == 1 && has_row && !unpack(table, destination, plan)) return false;
    size_t wanted = plan->geo ? 2 : destination->config.dimension;
    return wanted == 0 || wanted == plan->dimension ||
           file_error(table, "its points have %zu coordinates, but the index has %zu; choose columns with --coords",
                      plan->dimension, wanted);
}

bool is_coordinate_column(const point_plan *plan, size_t column) {
    if (plan->packed.count > plan->dimension) return false;
    for (size_t axis = 0; axis < plan->dimension; axis++)
        if (plan->columns[axis] == column) return true;
    return false;
}

/* A declared field named like the expiry takes the column, unless the file has another column for that field. */
bool is_expiry_column(const input_table *table, const destination *destination, size_t column) {
    return name_is(name_of(table, column), EXPIRY_NAME) &&
           (config_field(&destination->config, table->columns[column].name) == NULL ||
            table_find(table, znear_client_text_of(FIELD_PREFIX EXPIRY_NAME)) != NO_COLUMN);
}
