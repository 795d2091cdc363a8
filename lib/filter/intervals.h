/* The tests of a filter that ask whether cells lie in an interval. Most do, and search kernels inline them. */
#pragma once

#include "filter/filter.h"

typedef struct interval {
    cell low, high;
} interval;

/* The ints that pass a test of doubles. */
interval interval_of_ints(const term *test);

/* The test's interval, for cells of this type. Those stored before their field widened are still ints. */
INLINE interval interval_for(const term *test, znear_type stored) {
    return UNLIKELY(stored == ZNEAR_INT && test->type == ZNEAR_DOUBLE) ? interval_of_ints(test)
                                                                       : (interval){test->low, test->high};
}

INLINE bool term_is_interval(const term *test) {
    return (test->kind == TERM_BETWEEN || test->kind == TERM_LIVE) && test->column != ID_COLUMN;
}

/* Whether a point matches just when it passes some interval tests. */
INLINE bool filter_is_intervals(const filter *filter) {
    bool all = filter->deleted == NULL && filter->confine == NULL;
    const term *terms = filter_terms(filter);
    for (int i = 0; i < filter->count; i++) all &= terms[i].kind == TERM_AND || term_is_interval(&terms[i]);
    return all;
}

/* As kernels.between. */
typedef uint32_t between_kernel(const void *cells, int size_log, int count, cell low, cell high);

/* Bits of slots that hold no point mean nothing. */
INLINE slot_set match_interval(const term *test, column_table columns, between_kernel *between) {
    const column *found = column_find(columns, test->column);
    if (found == NULL) return test->kind == TERM_LIVE ? UINT32_MAX : 0;
    interval wanted = test->kind == TERM_LIVE ? (interval){INT64_MIN, test->low} : interval_for(test, found->type);
    slot_set inside =
        between((const char *)columns.list + found->offset, found->size_log, columns.room, wanted.low, wanted.high);
    if (test->kind == TERM_LIVE) return ~(found->present & inside);
    return found->present & (test->negated ? ~inside : inside);
}
