/* Exact search of vectors: a scan of their codes, which measures only the points that those cannot rule out. */
#pragma once

#include "kinds/search/top_k.h"
#include "kinds/vectors/codebook.h"

typedef struct coded_pages {
    page_array pages;
    const codebook *book; /* of size 0 if there are no codes */
    const char *blocks;   /* NULL if each page's two lie just before it */
} coded_pages;

/* The two blocks of a page. */
const char *coded_pages_codes(const coded_pages *coded, size_t page_number);

/* A query, ready for both sorts of comparison. */
typedef struct encoded_query {
    code code;
    probe probe;
} encoded_query;

void encoded_query_init(encoded_query *query, const space *space, const codebook *book, const double *point);

/* What a point must meet to be wanted, in units of the code: a radius, or under dot the least inner product, for which
 * `offset` and `unit` are as in a code. */
float code_threshold(const codebook *book, double offset, double unit, const top_k *top, double eps);

/* Offers every point that may be good enough. */
znear_status coded_pages_scan(const coded_pages *coded, search *search, const encoded_query *from, top_k *top);

/* The same, among some of the pages. */
znear_status coded_pages_scan_run(const coded_pages *coded, run slab, search *search, const encoded_query *from,
                                  top_k *top);

typedef struct code_bounds {
    page_bounds bounds;
    const codebook *book;
    const char *blocks;
    code from;
} code_bounds;

/* `point` may be NULL, if no gaps will be asked for. */
void code_bounds_init(code_bounds *bounds, const coded_pages *coded, const double *point);

/* As a reader's open_nearest() and open_range(). */
znear_status coded_pages_open_nearest(const coded_pages *coded, search *search, const knn_limits *limits,
                                      const double *point, hit_cursor **out);
znear_status coded_pages_open_range(const coded_pages *coded, search *search, const region *region, hit_cursor **out);
