/* A box divided into rows and columns, with a total for each cell.
 *
 * Edge i of an axis with n cells lies at low + (high - low) * i / n, in doubles. A point belongs to the last cell whose
 * low edge it has reached. The box alone decides which points count, so the cells add up to its total. */
#pragma once

#include "kinds/kind.h"

typedef struct grid_axis {
    size_t count;
    double low, high; /* of longitudes that cross 180°, `high` is above 180 */
    double scale;     /* about the cells in a unit */
    double *edges;    /* count + 1 of them; the first and the last are infinite */
} grid_axis;

typedef struct grid {
    const space *space;
    grid_axis rows, columns;
    uint32_t *counts; /* row after row; borrowed */
    summary *values;  /* likewise, but owned; NULL without a column */
} grid;

INLINE bool range_has_grid(const znear_range *range) {
    return range->grid_rows != 0 || range->grid_columns != 0;
}

/* The regions have been checked. */
znear_status grid_check(const space *space, const znear_range *range);

/* Clears `counts`, which has room for the cells. Call grid_destroy() afterwards, whatever this returns. */
znear_status grid_init(grid *self, const space *space, const znear_range *range, uint32_t *counts, bool has_values);
void grid_destroy(grid *self);

#define SEVERAL_CELLS SIZE_MAX

/* The one cell for all the points in a box of keys, if there surely is one. They must be in the grid's box. */
size_t grid_cell_of_box(const grid *self, const double *low, const double *high);

/* Adds points of the grid's box to their cells, with their values in `column` unless that is NO_COLUMN. */
void grid_add_slots(grid *self, const search *search, const page *page, slot_set slots, int column);
