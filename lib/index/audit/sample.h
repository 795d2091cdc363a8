/* A copy of one real query, and its comparison with the exact scan. */
#pragma once

#include "index/store.h"

/* A call of znear_nearest() that succeeded. */
typedef struct answered_call {
    const znear_view *view;
    const znear_query *query;
    const knn_limits *limits; /* with the recall as it was asked */
    size_t k;
    const double *points;
    size_t count;
} answered_call;

/* One allocation, which refers to nothing outside itself. Release it with znear_free(). */
typedef struct audit_sample {
    knn_limits limits;
    size_t k;
    const double *point;
    znear_filter where;
    znear_ids except;
    uint64_t copies[]; /* what those point at */
} audit_sample;

/* Copies query number `which`. NULL if its filter is too large to copy in passing, or memory ran out. */
audit_sample *sample_new(const answered_call *call, size_t which);

/* Searches a snapshot at a level of caution and exactly, and sets *found to the share of the true answers that the
 * first search had, or to NAN if there are none. */
znear_status sample_measure(const audit_sample *self, const znear_view *snapshot, int caution_level, znear_watch watch,
                            double *found);

/* How many of the true distances are matched by one that was found. Both lists ascend. Points at one distance are as
 * good as each other. */
size_t count_matches(const double *truth, size_t truth_count, const double *found, size_t found_count);
