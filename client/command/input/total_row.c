#include "input/total_row.h"

#include <math.h>

#include "base/column_names.h"
#include "input/numeral.h"

/* A sheet sums the numbers that it holds, but prints them rounded. */
static const double TOLERANCE = 0.005;

static total_sign sign_in_cells(const input_table *table) {
    total_sign sign = TOTAL_NONE;
    for (const cell *cell = table->cells; cell != table->cells + table->column_count; cell++) {
        char room[NUMERAL_ROOM];
        if (name_has_word(cell->text, "total") || name_has_word(cell->text, "totals") ||
            name_has_word(cell->text, "sum"))
            return TOTAL_LABELLED;
        if (!read_double(plain_numeral(cell->text, table->options.decimal, room), &(double){0})) sign = TOTAL_POSSIBLE;
    }
    return sign;
}

void total_watch_add(total_watch *watch, const input_table *table, const double *point, size_t dimension) {
    bool are_sums = watch->rows++ > 1 && point[0] != 0;
    for (size_t axis = 0; axis < MIN(dimension, SUMMED_AXES); axis++) {
        are_sums = are_sums && fabs(point[axis] - watch->sums[axis]) <= TOLERANCE * fabs(point[axis]);
        watch->sums[axis] += point[axis];
    }
    watch->sign = are_sums ? sign_in_cells(table) : TOTAL_NONE;
    watch->place = table->place;
}
