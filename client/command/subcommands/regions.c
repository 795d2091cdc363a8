#include "subcommands/regions.h"

#include "arguments/polygon_file.h"
#include "base/values.h"

static znear_client_regions parse_shapes(const arguments *arguments, const target_index *target) {
    znear_client_regions regions = {.outside = arguments->present & WITH(OUTSIDE)};
    const given_option *box = option_given(arguments, OPTION_BOX);
    if (box != NULL) {
        regions.lows = parse_point(target, box->values[0]);
        regions.highs = parse_point(target, box->values[1]);
    }
    if (arguments->present & WITH(POLYGON))
        regions.polygons =
            read_polygon_file(option_value(arguments, OPTION_POLYGON), target->index.config.metric == ZNEAR_CLIENT_GEO);
    if (arguments->present & WITH(BALL)) regions.centres = parse_point(target, option_value(arguments, OPTION_BALL));
    if (arguments->present & WITH(RADIUS))
        regions.radius = option_distance(arguments, OPTION_RADIUS, target->index.config.metric);
    return regions;
}

znear_client_regions parse_regions(const arguments *arguments, const target_index *target) {
    znear_client_regions regions = parse_shapes(arguments, target);
    regions.eps = option_number(arguments, OPTION_EPS, 0);
    return regions;
}

znear_client_regions parse_confine(const arguments *arguments, const target_index *target) {
    options_exclude(arguments, WITH(BALL) | WITH(BOX) | WITH(POLYGON));
    options_require(arguments, WITH(BALL), OPTION_RADIUS);
    options_require(arguments, WITH(RADIUS), OPTION_BALL);
    return parse_shapes(arguments, target);
}

static bool read_cell_count(text digits, uint32_t *count) {
    uint64_t number = 0;
    bool fits = read_id(digits, &number) && number > 0 && number <= UINT32_MAX;
    *count = (uint32_t)number;
    return fits;
}

void parse_grid(const arguments *arguments, znear_client_range *range) {
    const char *value = option_value(arguments, OPTION_GRID), *comma = strchr(value, ',');
    if (comma == NULL || !read_cell_count((text){value, (size_t)(comma - value)}, &range->grid_rows) ||
        !read_cell_count(znear_client_text_of(comma + 1), &range->grid_columns))
        usage_error("--grid takes two whole numbers from 1 up, such as 20,30, not '%s'", value);
}

void print_grid(printer *printer, const znear_client_reply *reply, uint32_t columns, const char *total_name) {
    printer_add_column(printer, "row");
    printer_add_column(printer, "column");
    printer_add_column(printer, "count");
    if (reply->column_count > 0) printer_add_column(printer, total_name);
    for (size_t cell = 0; cell < reply->query_count; cell++) {
        if (reply->counts[cell] == 0) continue;
        print_int(printer, (int64_t)(cell / columns));
        print_int(printer, (int64_t)(cell % columns));
        print_int(printer, reply->counts[cell]);
        if (reply->column_count > 0) print_field(printer, reply->columns, cell);
    }
    printer_finish(printer);
}
