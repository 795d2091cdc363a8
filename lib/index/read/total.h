/* The steps of a total that do not depend on where its regions come from. */
#pragma once

#include "index/read/results.h"

/* Checks the function and its field. *column is NO_COLUMN for a count. */
znear_status total_find_column(const field_list *fields, znear_aggregate function, znear_text field, int *column);

/* Sets one row of a column from results_add_totals(). The summary has been widened to its type. */
znear_status total_store(const znear_column *totals, size_t row, znear_aggregate function, summary *values);
