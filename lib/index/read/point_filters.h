/* A batch of queries whose filter has other parameters for each point. The expression is parsed once. */
#pragma once

#include "filter/expression.h"
#include "index/read/search.h"

typedef struct point_filters {
    const znear_view *view;
    const znear_query *query;
    filter_scope scope;
    expression parsed;
    int64_t now;      /* 0 if no point has expired */
    confine *confine; /* which all the filters share; may be NULL */
} point_filters;

/* Call point_filters_end() afterwards, whatever this returns. */
znear_status point_filters_begin(point_filters *self, const znear_view *view, const znear_query *query,
                                 confine *confine);
void point_filters_end(point_filters *self);

/* Gives the search the filter of one query. */
znear_status point_filters_select(point_filters *self, search *search, size_t which);

/* As a reader's nearest(). */
znear_status point_filters_nearest(point_filters *self, search *search, const knn_batch *batch);
