/* Approximate search of a base of vectors.
 *
 * It scans cells in order, until what it has seen says that few enough neighbours can be left in the others. Then it
 * measures rows, best first, until the error of the codes could hide too few. So each query takes its own effort. */
#pragma once

#include "kinds/vectors/candidate_index.h"
#include "kinds/vectors/exact_scan.h"
#include "kinds/vectors/row_set.h"

/* What one thread's searches reuse. Starts as {0}. */
typedef struct search_workspace {
    cell_ranking ranking;
    buffer scores;       /* of the listings scanned, in order; a listing's number here is its place */
    buffer tails;        /* of their blocks */
    candidate_pool pool; /* of places */
    row_set seen;
} search_workspace;

void workspace_release(search_workspace *workspace);

typedef struct approximate_query {
    const double *point;
    encoded_query *from; /* is set to the point's encoding */
    double recall;
    size_t checks;            /* a budget of listings, in place of a recall; 0 for none */
    const slot_set *left_out; /* for each page, rows to pass over; may be NULL */
} approximate_query;

/* Offers `top` the likeliest rows. Sets *declined if an exact search has to follow: it would be quicker, or only it
 * can give what was asked. */
znear_status approximate_search(const candidate_index *index, const page_array *pages, search *search,
                                const approximate_query *query, search_workspace *workspace, top_k *top,
                                bool *declined);
