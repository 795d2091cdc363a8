/* A nearest-neighbour query, checked and ready to run. */
#pragma once

#include "index/audit/auditor.h"
#include "index/read/results.h"
#include "index/read/search.h"
#include "index/read/token.h"
#include "index/zones/zones.h"

typedef struct prepared_query {
    search search;
    knn_limits limits;
    double recall_asked; /* 0 unless it is of vectors and below 1; then `limits` may aim higher */
    selection selection;
    int threads;
    block_trace trace;
    char last_id[ZNEAR_MAX_ID_BYTES];
    confine confine; /* set only if the filter points to it */
} prepared_query;

/* Borrows the region's arrays. */
znear_status query_confine(prepared_query *prepared, const znear_regions *region);

INLINE void query_make_exact(prepared_query *prepared) {
    prepared->recall_asked = 0;
    prepared->limits.eps = 0;
    prepared->limits.recall = 0;
    prepared->limits.checks = 0;
    prepared->limits.exact = true;
}

/* The limits as they were asked for, before the audit's caution. */
INLINE knn_limits query_limits_asked(const prepared_query *prepared) {
    knn_limits asked = prepared->limits;
    asked.recall = prepared->recall_asked;
    asked.exact = false;
    return asked;
}

/* As guarantee_for(). Caution only makes up for a shortfall, so it promises no more than was asked. */
INLINE guarantee query_guarantee(const prepared_query *prepared, size_t k) {
    if (!UNLIKELY(prepared->recall_asked > 0)) return guarantee_for(prepared->search.context, &prepared->limits, k);
    knn_limits asked = query_limits_asked(prepared);
    return guarantee_for(prepared->search.context, &asked, k);
}

/* Call search_end(&prepared->search) afterwards, whatever this returns. */
INLINE znear_status query_prepare(prepared_query *prepared, const znear_view *view, const znear_query *query,
                                  const double *points, size_t count) {
    TRY(search_begin(&prepared->search, view, &query->where, 0));
    if (UNLIKELY(view_is_zone_set(view))) return FAIL_ZONE_SET("distance");
    prepared->search.watch = query->watch;
    prepared->threads = query->threads;
    if (query->except.numbers != NULL || query->except.texts != NULL)
        TRY(filter_exclude_id(&prepared->search.filter, query->except));
    if (count != 1 || !space_plainly_takes(view_space(view), points))
        TRY(space_check_points(view_space(view), points, count, "query", 0));
    TRY(selection_init(&prepared->selection, view, &query->select));
    if (UNLIKELY(regions_confine(&query->region))) TRY(query_confine(prepared, &query->region));
    if (UNLIKELY(prepared->selection.blocks)) {
        prepared->trace = (block_trace){0};
        prepared->search.trace = &prepared->trace;
    }

    if (query->eps != 0) TRY(space_check_eps(view_space(view), query->eps));
    if (UNLIKELY(query->recall != 0 || query->checks != 0)) {
        if (!(query->recall >= 0 && query->recall <= 1))
            return FAIL(ZNEAR_EINVAL, "the recall must be above 0 and at most 1, not %g", query->recall);
        if ((query->eps > 0) + (query->recall > 0) + (query->checks > 0) > 1)
            return FAIL(ZNEAR_EINVAL, "give just one of eps, recall and checks");
    }
    if (query->capped)
        TRY(space_check_distance(view_space(view), query->within, "distance cap"));
    else if (query->within != 0)
        return FAIL(ZNEAR_EINVAL, "`within` is %g, but `capped` is not set", query->within);
    knn_limits *limits =
        &prepared->limits; /* Member by member, since clearing it whole would stall the search's first loads. */
    limits->eps = query->eps;
    limits->recall = query->recall;
    limits->checks = query->checks;
    limits->exact = query->recall == 1 || (!view_space(view)->is_vectors && (query->recall > 0 || query->checks > 0));
    limits->within = query->capped ? query->within : INFINITY;
    limits->most = 0;
    limits->resumes = false;
    prepared->recall_asked = 0;
    if (UNLIKELY(limits->recall > 0) && !limits->exact) {
        prepared->recall_asked = query->recall;
        caution_apply(auditor_caution(view->store->auditor), limits);
    }

    if (!query->paged && query->after.size == 0) return ZNEAR_OK;
    if (count != 1 || query->eps > 0) return FAIL(ZNEAR_EINVAL, "paging takes one query point, and no eps");
    if (limits->recall == 0 && limits->checks == 0)
        limits->exact = true; /* Even in a kind that approximates by default. */
    return query->after.size > 0 ? token_read(view, query, points, &prepared->limits, prepared->last_id) : ZNEAR_OK;
}
