/* A spreadsheet's last row of totals would pass for a point. It is told by coordinates that are the sums of those
 * above, beside a label or a gap. */
#pragma once

#include "input/table.h"

enum { SUMMED_AXES = 3 };

typedef enum total_sign {
    TOTAL_NONE,
    TOTAL_POSSIBLE,
    TOTAL_LABELLED, /* a cell has a word such as Total */
} total_sign;

/* Starts as {0}. */
typedef struct total_watch {
    double sums[SUMMED_AXES];
    size_t rows;
    total_sign sign; /* of the latest row */
    size_t place;
} total_watch;

/* Adds the latest row of a text table, which has this point. */
void total_watch_add(total_watch *watch, const input_table *table, const double *point, size_t dimension);
