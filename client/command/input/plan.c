#include "input/plan.h"

#include <math.h>
#include <strings.h>

#include "values.h"

size_t table_find(const table *table, const char *name) {
    size_t found = NO_COLUMN;
    for (size_t i = 0; table->names != NULL && i < table->column_count; i++) {
        if (strcasecmp(table->names[i], name) != 0) continue;
        if (found != NO_COLUMN) fail("%s has two columns named %s", table->path, name);
        found = i;
    }
    return found;
}

size_t table_require(const table *table, const char *name) {
    uint64_t number;
    if (table->names == NULL && read_id(znear_client_text_of(name), &number) && number - 1 < table->column_count)
        return number - 1;
    size_t found = table_find(table, name);
    if (found == NO_COLUMN)
        fail("%s has no column '%s'%s", table->path, name,
             table->names == NULL ? "; without a header, they are 1, 2, ..." : "");
    return found;
}

static const char *const latitude_names[] = {"lat", "latitude", NULL};
static const char *const longitude_names[] = {"lon", "lng", "long", "longitude", NULL};

static bool is_named(const table *table, size_t column, const char *const *names) {
    for (; table->names != NULL && *names != NULL; names++)
        if (strcasecmp(table->names[column], *names) == 0) return true;
    return false;
}

static size_t find_one_of(const table *table, const char *const *names) {
    size_t found = NO_COLUMN;
    for (size_t i = 0; i < table->column_count; i++) {
        if (!is_named(table, i, names)) continue;
        if (found != NO_COLUMN)
            fail("%s has both %s and %s; choose with --coords", table->path, table->names[found], table->names[i]);
        found = i;
    }
    return found;
}

static void add_column(point_plan *plan, size_t column) {
    if (plan->dimension == MAX_DIMENSION)
        fail("%s has more than %d coordinates to a point; choose some with --coords", plan->table->path, MAX_DIMENSION);
    plan->columns[plan->dimension++] = column;
}

static void choose_given(point_plan *plan, const char *given) {
    const table *table = plan->table;
    char *names = copy_text(znear_client_text_of(given));
    for (char *rest = names, *name; (name = strsep(&rest, ",")) != NULL;) add_column(plan, table_require(table, name));
    free(names);
    if (plan->dimension == 2 &&
        (is_named(table, plan->columns[0], longitude_names) || is_named(table, plan->columns[1], latitude_names)))
        misuse("--coords takes the latitude first, then the longitude");
}

static void choose_axes(point_plan *plan) {
    static const char *const letters[] = {"x", "y", "z", ""};
    for (size_t column;
         plan->dimension < 3 && (column = table_find(plan->table, letters[plan->dimension])) != NO_COLUMN;)
        add_column(plan, column);
    if (plan->dimension > 0) return;
    for (;;) {
        char name[32];
        snprintf(name, sizeof name, "x%zu", plan->dimension);
        size_t column = table_find(plan->table, name);
        if (column == NO_COLUMN) return;
        add_column(plan, column);
    }
}

static void choose_by_header(point_plan *plan, bool may_be_geo, bool must_be_geo) {
    const table *table = plan->table;
    size_t lat = find_one_of(table, latitude_names), lon = find_one_of(table, longitude_names);
    if (lat != NO_COLUMN && lon != NO_COLUMN && may_be_geo)
        add_column(plan, lat), add_column(plan, lon);
    else if (!must_be_geo) /* x and y do not say which is the latitude. */
        choose_axes(plan);
    if (plan->dimension == 0)
        fail("%s has no columns named %s in its first row, which starts with '%s'; name them with --coords",
             table->path,
             must_be_geo  ? "lat and lon"
             : may_be_geo ? "lat and lon, or x, y, z, or x0, x1, ..."
                          : "x, y, z or x0, x1, ...",
             table->names[0]);
}

point_plan plan_points(const table *table, const arguments *arguments, const znear_client_config *config, bool exists) {
    point_plan plan = {
        .table = table, .geo = config->metric == ZNEAR_CLIENT_GEO, .cosine = config->metric == ZNEAR_CLIENT_COSINE};
    bool may_be_geo = plan.geo || (!exists && !(arguments->present & (WITH(DIM) | WITH(METRIC))));
    const char *id = option_value(arguments, OPTION_ID);
    if (arguments->present & WITH(COORDS)) {
        choose_given(&plan, option_value(arguments, OPTION_COORDS));
    } else if (table->names != NULL) {
        choose_by_header(&plan, may_be_geo, plan.geo);
    } else {
        for (size_t column = 0; column < table->column_count; column++)
            if (id == NULL || column != table_require(table, id)) add_column(&plan, column);
    }
    plan.geo |= may_be_geo && plan.dimension == 2 && is_named(table, plan.columns[0], latitude_names) &&
                is_named(table, plan.columns[1], longitude_names);
    size_t wanted = plan.geo ? 2 : config->dimension;
    if (plan.dimension == 0 || (wanted != 0 && wanted != plan.dimension))
        fail("the points in %s have %zu coordinates, but the index has %zu; choose columns with --coords", table->path,
             plan.dimension, wanted);
    return plan;
}

void read_point(const point_plan *plan, const row *row, double *point) {
    const table *table = plan->table;
    bool zero = true;
    for (size_t axis = 0; axis < plan->dimension; axis++) {
        size_t column = plan->columns[axis];
        if (row->numbers != NULL)
            point[axis] = row->numbers[column];
        else if (!read_number(row->cells[column], table->decimal_commas, &point[axis]))
            table_fail(table, row->place, column, "'%.*s' is not a number", TEXT_ARGS(row->cells[column]));
        double bound = !plan->geo ? 1e150 : axis == 0 ? 90 : 180;
        if (!(fabs(point[axis]) <= bound))
            table_fail(table, row->place, column, "%s %.15g is not within ±%g",
                       !plan->geo  ? "coordinate"
                       : axis == 0 ? "latitude"
                                   : "longitude",
                       point[axis], bound);
        zero &= point[axis] == 0;
    }
    if (zero && plan->cosine) table_fail(table, row->place, NO_COLUMN, "a zero vector has no cosine distance");
}

typedef struct gathering {
    point_plan plan;
    double *values;
    size_t count, capacity;
} gathering;

static void gather_point(void *context, const row *row) {
    gathering *all = context;
    all->values = reserve(all->values, &all->capacity, all->count + 1, all->plan.dimension * sizeof(double));
    read_point(&all->plan, row, all->values + all->count++ * all->plan.dimension);
}

znear_client_points read_queries(const arguments *arguments, const target *target) {
    table table = table_open(option_value(arguments, OPTION_QUERIES));
    gathering all = {.plan = plan_points(&table, arguments, &target->index.config, true),
                     .values = allocate(0, sizeof(double))};
    table.visit(&table, gather_point, &all);
    return (znear_client_points){all.values, all.count, all.plan.dimension, target->geo};
}
