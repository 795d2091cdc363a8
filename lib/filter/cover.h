/* Covers: some of a filter's tests, such that every match passes one of them. If an index can list the points that pass
 * each, a search need look at no others. */
#pragma once

#include "filter/terms.h"

typedef struct cover {
    size_t points; /* at most, under those tests; SIZE_MAX if there is no cover */
    int count;
    uint16_t tests[ZNEAR_MAX_FILTER_TESTS + MOST_EXPANDED_TERMS]; /* places among the terms */
} cover;

/* Sets *points to at least the number that pass the test, or to SIZE_MAX if they cannot be listed. */
typedef znear_status test_counter(void *context, const term *test, size_t *points);

/* Finds the cover with the fewest points. The filter is not empty. */
znear_status filter_cover(const filter *filter, test_counter *count_test, void *context, cover *found);
