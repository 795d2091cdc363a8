/* Which columns of a table are the coordinates, the id and the expiry. */
#pragma once

#include "input/packed_point.h"
#include "input/table.h"

enum { MAX_DIMENSION = 4096 };

/* What the rows are for. */
typedef struct destination {
    znear_client_config config;    /* the index's, or what the options say of it; a dimension of 0 is open */
    bool space_is_open;            /* no option fixes the space, so columns of latitude and longitude make it geo */
    bool ids_are_open;             /* no option fixes the type of ids, so the file decides it */
    bool every_column;             /* every column is a coordinate, whatever its name, unless --coords chooses */
    znear_client_config stated;    /* only what the options say */
    struct polygon_list *polygons; /* as in table_options; the config is then of two plain coordinates */
} destination;

typedef struct point_plan {
    size_t columns[MAX_DIMENSION], dimension;
    packed_point packed; /* if the first of the columns holds the whole point: how it does in the first row */
    bool geo;
    bool is_guess;       /* the columns have none of the usual names, so the user should hear of the choice */
    bool is_usage_error; /* the error is in the options, and not in the file */
} point_plan;

/* These return false with the table's error. */

/* Finds the column of ids, or sets NO_COLUMN if the rows have none. */
bool plan_id(input_table *table, size_t *column);

/* With `has_row`, the table's cells are the first row, which shows the columns that hold a whole point. */
bool plan_points(input_table *table, const destination *destination, size_t id_column, bool has_row, point_plan *plan);

/* Whether the coordinates are all that this column holds. */
bool is_coordinate_column(const point_plan *plan, size_t column);

bool is_expiry_column(const input_table *table, const destination *destination, size_t column);
