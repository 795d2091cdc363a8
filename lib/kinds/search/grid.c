#include "kinds/search/grid.h"

znear_status grid_check(const space *space, const znear_range *range) {
    const znear_regions *box = &range->regions;
    if (box->shape != ZNEAR_BOX || box->count != 1 || box->outside || box->eps != 0)
        return FAIL(ZNEAR_EINVAL, "a grid divides one box, with no `outside` and no eps");
    if (space->width < 2) return FAIL(ZNEAR_EINVAL, "a grid needs an index of at least 2 dimensions");
    if (range->grid_rows == 0 || range->grid_columns == 0)
        return FAIL(ZNEAR_EINVAL, "a grid needs at least one row and one column");
    if (range->grid_rows > ZNEAR_MAX_GRID_CELLS / range->grid_columns)
        return FAIL(ZNEAR_ELIMIT, "a grid of %zu by %zu has too many cells; the limit is %d", range->grid_rows,
                    range->grid_columns, ZNEAR_MAX_GRID_CELLS);
    for (int axis = 0; axis < 2; axis++)
        if (fabs(box->lows[axis]) > ZNEAR_MAX_COORDINATE || fabs(box->highs[axis]) > ZNEAR_MAX_COORDINATE)
            return FAIL(ZNEAR_EINVAL, "on axis %d, the box of a grid must end within ±%g", axis, ZNEAR_MAX_COORDINATE);
    return ZNEAR_OK;
}

/* Edges are rounded if the points were, so a point that was put on one is still on it. */
static znear_status axis_init(grid_axis *axis, const space *space, double low, double high, size_t count) {
    *axis = (grid_axis){count, low, high, (double)count / (high - low), znear_malloc((count + 1) * sizeof(double))};
    if (axis->edges == NULL) return FAIL_MEMORY();
    axis->edges[0] = -INFINITY;
    for (size_t i = 1; i < count; i++)
        axis->edges[i] = space_round(space, low + (high - low) * (double)i / (double)count);
    axis->edges[count] = INFINITY;
    return ZNEAR_OK;
}

znear_status grid_init(grid *self, const space *space, const znear_range *range, uint32_t *counts, bool has_values) {
    const double *low = range->regions.lows, *high = range->regions.highs;
    size_t cells = range->grid_rows * range->grid_columns;
    *self = (grid){space, .counts = memset(counts, 0, cells * sizeof *counts)};
    TRY(axis_init(&self->rows, space, low[0], high[0], range->grid_rows));
    TRY(axis_init(&self->columns, space, low[1], high[1] < low[1] ? high[1] + 360 : high[1], range->grid_columns));
    if (!has_values) return ZNEAR_OK;
    self->values = znear_malloc(cells * sizeof *self->values);
    if (self->values == NULL) return FAIL_MEMORY();
    for (size_t cell = 0; cell < cells; cell++) self->values[cell] = SUMMARY_EMPTY;
    return ZNEAR_OK;
}

void grid_destroy(grid *self) {
    znear_free(self->rows.edges);
    znear_free(self->columns.edges);
    znear_free(self->values);
}

/* ---- The cell of a point ---- */

static size_t bisect_edges(const grid_axis *axis, double x) {
    size_t first = 0, end = axis->count;
    while (end - first > 1) {
        size_t middle = first + (end - first) / 2;
        *(axis->edges[middle] <= x ? &first : &end) = middle;
    }
    return first;
}

/* Never decreases as x grows. The guess is wrong only within rounding of an edge, or on an axis of no length. */
INLINE size_t place_on(const grid_axis *axis, double x) {
    double guess = (x - axis->low) * axis->scale;
    size_t place = guess >= 0 && guess < (double)(int64_t)axis->count ? (size_t)(int64_t)guess : 0;
    return UNLIKELY(x < axis->edges[place] || x >= axis->edges[place + 1]) ? bisect_edges(axis, x) : place;
}

/* Counts on from the box's west side, past 180 if need be. */
INLINE double unwrap(const grid_axis *columns, double longitude) {
    return longitude < columns->low ? longitude + 360 : longitude;
}

/* A geo box holds a pole under any longitude, and 180 as -180. If that is not among its own, it is the west side. */
INLINE size_t cell_of_point(const grid *self, bool geo, double first, double second) {
    if (geo) second = unwrap(&self->columns, second);
    if (geo && UNLIKELY(second > self->columns.high)) second = self->columns.low;
    return place_on(&self->rows, first) * self->columns.count + place_on(&self->columns, second);
}

void grid_add_slots(grid *self, const search *search, const page *page, slot_set slots, int column) {
    const grid own = *self; /* The compiler can then tell that the counts do not overwrite it. */
    bool geo = own.space->metric == ZNEAR_GEO, is_single = own.space->single;
    int width = search->context->schema.width;
    const struct page *values = column != NO_COLUMN ? overlay_page(search->filter.overlay, page) : NULL;
    while (slots != 0) {
        int slot = pop_bit(&slots);
        const double *point = page_point(page, width, slot);
        size_t cell =
            cell_of_point(&own, geo, stored_coordinate(is_single, point, 0), stored_coordinate(is_single, point, 1));
        own.counts[cell]++;
        if (values != NULL) summary_add(&own.values[cell], summary_of_slots(values, column, 1U << slot));
    }
}

/* ---- The cell of a box ---- */

static const double DEGREE = 180 / M_PI;
static const double ANGLE_ERROR = 1e-12; /* in degrees; far more than asin() and atan2() make */

static size_t place_of_interval(const grid_axis *axis, double low, double high) {
    size_t place = place_on(axis, low);
    return high < axis->edges[place + 1] ? place : SEVERAL_CELLS;
}

static size_t row_of_unit_vectors(const grid *self, const double *low, const double *high) {
    if ((high[2] - low[2]) * DEGREE * self->rows.scale > 1) return SEVERAL_CELLS; /* An arc is longer than its rise. */
    double south = asin(fmax(low[2] - self->space->fuzz, -1)), north = asin(fmin(high[2] + self->space->fuzz, 1));
    return place_of_interval(&self->rows, south * DEGREE - ANGLE_ERROR, north * DEGREE + ANGLE_ERROR);
}

/* Away from the poles and the 180th meridian, a box has its extreme longitudes at corners. */
static size_t column_of_unit_vectors(const grid *self, const double *low, const double *high) {
    double fuzz = self->space->fuzz, x[] = {low[0] - fuzz, high[0] + fuzz}, y[] = {low[1] - fuzz, high[1] + fuzz};
    if (self->columns.count == 1) return 0;
    if (y[0] <= 0 && y[1] >= 0 && x[0] <= 0) return SEVERAL_CELLS;
    double west = INFINITY, east = -INFINITY;
    for (int corner = 0; corner < 4; corner++) {
        double longitude = atan2(y[corner / 2], x[corner % 2]) * DEGREE;
        west = MIN(west, longitude - ANGLE_ERROR);
        east = MAX(east, longitude + ANGLE_ERROR);
    }
    west = unwrap(&self->columns, west);
    east = unwrap(&self->columns, east);
    return west <= east && east <= self->columns.high ? place_of_interval(&self->columns, west, east) : SEVERAL_CELLS;
}

size_t grid_cell_of_box(const grid *self, const double *low, const double *high) {
    bool geo = self->space->metric == ZNEAR_GEO;
    assert(geo || space_keys_are_points(self->space));
    size_t row = geo ? row_of_unit_vectors(self, low, high) : place_of_interval(&self->rows, low[0], high[0]);
    if (row == SEVERAL_CELLS) return SEVERAL_CELLS;
    size_t column = geo ? column_of_unit_vectors(self, low, high) : place_of_interval(&self->columns, low[1], high[1]);
    return column == SEVERAL_CELLS ? SEVERAL_CELLS : row * self->columns.count + column;
}
