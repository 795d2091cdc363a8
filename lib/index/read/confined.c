/* The fastest searches take no filter. So a query is first answered without its confine, and searched again only if
 * that answer leaves the region. One that stays inside keeps its guarantee, since a confine brings no point nearer. */
#include "index/read/confined.h"

#include "index/read/query.h"
#include "kinds/search/top_k.h"

znear_status query_confine(prepared_query *prepared, const znear_regions *region) {
    TRY(confine_init(&prepared->confine, &prepared->search.context->space, region));
    prepared->search.filter.confine = &prepared->confine;
    if (!confine_can_be_shared(&prepared->confine)) prepared->threads = 1;
    return ZNEAR_OK;
}

/* A filter, a later page or a scan of vectors can make the first search far longer than the confined one. */
static bool is_quick_unconfined(const search *search, const knn_batch *batch) {
    return search->filter.count == 0 && !batch->limits->resumes && !search->context->space.is_vectors;
}

static znear_status confined_nearest(search *search, const knn_batch *batch) {
    if (!is_quick_unconfined(search, batch)) return search->reader->nearest(search, batch);
    confine *confine = search->filter.confine;
    search->filter.confine = NULL;
    znear_status status = search->reader->nearest(search, batch);
    search->filter.confine = confine;
    TRY(status);
    uint64_t exact_path = search->exact_path;
    for (size_t query = 0; query < batch->count; query++) {
        if (search_should_stop(search, 1)) return FAIL_STOPPED();
        if (!confine_takes_all(confine, batch->columns->refs + query * batch->k, batch->counts[query]))
            TRY(nearest_for_part(search->reader, search, batch, query, 1));
    }
    search->exact_path = MIN(search->exact_path, MAX(exact_path, batch->count)); /* No query counts twice. */
    return ZNEAR_OK;
}

const kind_reader confined_reader = {confined_nearest};
