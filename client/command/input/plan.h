/* Which columns of a table are the coordinates, and reading points by that. */
#pragma once

#include "command.h"
#include "input/table.h"

enum { MAX_DIMENSION = 16 };

#define NO_COLUMN SIZE_MAX

typedef struct point_plan {
    const table *table;
    size_t columns[MAX_DIMENSION], dimension;
    bool geo, cosine;
} point_plan;

/* `config` is the index's, or else what the options say of it, with a dimension of 0 if they do not. */
point_plan plan_points(const table *table, const arguments *arguments, const znear_client_config *config, bool exists);

/* The column with this name, in any letter case, or NO_COLUMN. */
size_t table_find(const table *table, const char *name);

/* The same for a name given to an option, which must exist; a file without a header has columns 1, 2, ... */
size_t table_require(const table *table, const char *name);

/* Fails on a point that the index would refuse. */
void read_point(const point_plan *plan, const row *row, double *point);

/* All the points in the file that --queries names. */
znear_client_points read_queries(const arguments *arguments, const target *target);
