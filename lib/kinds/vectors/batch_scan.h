/* Exact search for the nearest to many vectors at once, in one pass through the pages. */
#pragma once

#include "kinds/vectors/exact_scan.h"

/* As coded_pages_scan() for each of `count` queries. A top_k may start with a limit. Takes about a byte of scratch for
 * each coordinate of the queries. */
znear_status coded_pages_scan_batch(const coded_pages *coded, search *search, const encoded_query *queries, top_k *tops,
                                    size_t count);

/* A quick search for good hits, the last of which lets a scan rule out most points from the start. It also sets *from
 * to the encoding of the point. */
typedef struct head_start {
    znear_status (*find)(void *context, const double *point, encoded_query *from, top_k *top);
    void *context;
} head_start;

/* As a reader's nearest(), in groups of queries that bound the memory. `start` may be NULL. */
znear_status coded_pages_nearest(const coded_pages *coded, search *search, const knn_batch *batch,
                                 const head_start *start);
