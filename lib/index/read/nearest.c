/* The k nearest, for any number of query points. */
#include "index/read/confined.h"
#include "index/read/point_filters.h"
#include "index/read/query.h"
#include "kinds/search/top_k.h"

/* Closes the gaps that queries with fewer than k answers left. Returns the number of rows. */
static size_t pack_rows(const hit_columns *columns, const uint32_t *counts, size_t queries, size_t k) {
    size_t rows = 0;
    for (size_t query = 0; query < queries; rows += counts[query++]) {
        if (rows == query * k) continue;
        memmove(columns->distances + rows, columns->distances + query * k, counts[query] * sizeof(double));
        memmove(columns->ids + rows, columns->ids + query * k, counts[query] * sizeof(cell));
        if (columns->refs != NULL)
            memmove(columns->refs + rows, columns->refs + query * k, counts[query] * sizeof(point_ref));
    }
    return rows;
}

INLINE const kind_reader *reader_for(const search *search) {
    return UNLIKELY(search->filter.confine != NULL) ? &confined_reader : search->reader;
}

typedef struct shared_batch {
    const knn_batch *batch;
    size_t task_size;
} shared_batch;

static znear_status answer_share(search *own, void *context, size_t task) {
    const shared_batch *shared = context;
    size_t first = task * shared->task_size;
    return nearest_for_part(reader_for(own), own, shared->batch, first,
                            MIN(shared->batch->count - first, shared->task_size));
}

/* Each task orders its own queries by place, which gains the more the larger it is. An exact scan of vectors takes
 * much the same time for any queries, and each task reads all the points, so there a thread has just one. */
static znear_status find_in_parallel(search *search, int threads, const knn_batch *batch) {
    enum { TASKS_PER_THREAD = 2, LEAST_WORK = 4096 };

    size_t least = LEAST_WORK / (batch->k + 4 * search->context->schema.dimension) + 1;
    bool scans = search->context->space.is_vectors && !knn_limits_approximate(batch->limits);
    size_t even_share = scans ? round_up(batch->count, (size_t)threads) / (size_t)threads
                              : batch->count / ((size_t)threads * TASKS_PER_THREAD) + 1;
    shared_batch shared = {batch, MAX(even_share, least)};
    size_t tasks = round_up(batch->count, shared.task_size) / shared.task_size;
    return search_in_parallel(search, threads, tasks, answer_share, &shared);
}

INLINE znear_status find_few(prepared_query *query, point_filters *each, size_t k, const double *points, size_t count,
                             znear_results *results, size_t *rows) {
    hit_columns columns;
    uint32_t *counts = results->memory->counts.data;
    if (UNLIKELY(query->search.filter.confine != NULL)) query->selection.reads_pages = true;
    TRY(results_reserve(results, &query->selection, count * k, &columns));
    knn_batch batch = {&query->limits, (int)k, points, count, &columns, counts};
    if (UNLIKELY(each != NULL))
        TRY(point_filters_nearest(each, &query->search, &batch));
    else if (count > 1 && query->threads > 1)
        TRY(find_in_parallel(&query->search, query->threads, &batch));
    else
        TRY(reader_for(&query->search)->nearest(&query->search, &batch));
    *rows = count == 1 ? counts[0] : pack_rows(&columns, counts, count, k);
    return ZNEAR_OK;
}

/* Always exact, even if the query allows less, since an approximate enumerator does not give sorted order. */
static znear_status find_many(prepared_query *query, point_filters *each, size_t k, const double *points, size_t count,
                              znear_results *results, size_t *rows) {
    search *search = &query->search;
    const schema *schema = &search->context->schema;
    size_t most_rows = query->selection.max_bytes / selection_row_bytes(&query->selection, schema);
    query_make_exact(query);
    query->limits.most = k;
    for (size_t i = 0; i < count; i++) {
        size_t first = *rows, end = MIN(first + k, most_rows + 1);
        hit_columns columns;
        hit_cursor *nearest;
        TRY(results_reserve(results, &query->selection, end, &columns));
        if (each != NULL) TRY(point_filters_select(each, search, i));
        TRY(search->reader->open_nearest(search, &query->limits, points + i * schema->dimension, &nearest));
        znear_status status = nearest->next(nearest, end, &columns, rows);
        nearest->free(nearest);
        TRY(status);
        if (*rows > most_rows) return FAIL_TOO_LARGE(&query->selection);
        ((uint32_t *)results->memory->counts.data)[i] = (uint32_t)(*rows - first);
    }
    return ZNEAR_OK;
}

/* A page looks one answer ahead, to know whether it is the last. */
INLINE size_t answers_to_find(const znear_view *view, const znear_query *query) {
    return MIN(query->k, MAX(view->count, 1)) + query->paged;
}

INLINE znear_status answer(const znear_view *view, const znear_query *query, prepared_query *prepared,
                           point_filters *each, const double *points, size_t count, znear_results *results) {
    if (query->k == 0) return FAIL(ZNEAR_EINVAL, "k must be at least 1");
    if (count > INT32_MAX) return FAIL(ZNEAR_ELIMIT, "a call takes at most %d queries", INT32_MAX);
    size_t k = answers_to_find(view, query), rows = 0;
    bool fits =
        count * k * selection_row_bytes(&prepared->selection, view_schema(view)) <= prepared->selection.max_bytes;
    TRY(results_begin_trace(results, &prepared->trace, view_schema(view), &prepared->selection));
    TRY((k <= SHORT_K || view_space(view)->is_vectors) && fits && !prepared->selection.blocks
            ? find_few(prepared, each, k, points, count, results, &rows)
            : find_many(prepared, each, k, points, count, results, &rows));

    results_memory *memory = results->memory;
    if (query->paged && rows == k) {
        *(uint32_t *)memory->counts.data = (uint32_t)--rows;
        TRY(token_write(view, query, points, ((double *)memory->distances.data)[rows - 1],
                        ((cell *)memory->ids.data)[rows - 1], &memory->token, &results->after));
    }
    TRY(results_finish(results, view, &prepared->selection, rows, count));
    results->distances = memory->distances.data;
    results_report(results, &prepared->search, query_guarantee(prepared, k));
    return ZNEAR_OK;
}

/* Points that were looked up by id are measured exactly, which the audit's snapshot could not repeat. Nor has
 * it a confine. */
static void offer_for_audit(const znear_view *view, const znear_query *query, const prepared_query *prepared,
                            const double *points, size_t count, audit_ticket ticket) {
    if (prepared->recall_asked == 0 || prepared->search.listed != NULL || prepared->search.filter.confine != NULL)
        return;
    knn_limits asked = query_limits_asked(prepared);
    auditor_offer(&(answered_call){view, query, &asked, answers_to_find(view, query), points, count}, ticket);
}

__attribute__((noinline)) static znear_status answer_any(const znear_view *view, const znear_query *query,
                                                         const double *points, size_t count, znear_results *results) {
    TRY(results_begin(results, count));
    prepared_query prepared;
    znear_status status = query_prepare(&prepared, view, query, points, count);
    audit_ticket ticket = {0};
    if (status == ZNEAR_OK && UNLIKELY(prepared.recall_asked > 0)) ticket = auditor_draw(view->store->auditor, count);
    point_filters filters, *each = NULL;
    if (status == ZNEAR_OK && UNLIKELY(query->parameters_per_point) && count > 1 && query->where.expression.size > 0)
        status = point_filters_begin(each = &filters, view, query, prepared.search.filter.confine);
    else if (status == ZNEAR_OK)
        status = search_try_ids(&prepared.search, view, count);
    if (status == ZNEAR_OK) status = answer(view, query, &prepared, each, points, count, results);
    if (UNLIKELY(ticket.weight > 0) && status == ZNEAR_OK)
        offer_for_audit(view, query, &prepared, points, count, ticket);
    if (each != NULL) point_filters_end(each);
    search_end(&prepared.search);
    return status;
}

/* Whether a query is valid, and asks for a few exact neighbours of one point among all points. Setting up a whole
 * search for it would take a third of its time. */
INLINE bool suits_short_cut(const znear_view *view, const znear_query *query, const double *points, size_t count) {
    uint64_t options = (count - 1) | query->where.expression.size | (uintptr_t)query->except.numbers |
                       (uintptr_t)query->except.texts | query->after.size | bits_of(query->eps) |
                       bits_of(query->recall) | query->checks | query->paged | query->select.blocks;
    return options == 0 && query->k - 1 < SHORT_K && !regions_confine(&query->region) &&
           (query->capped ? query->within >= 0 : bits_of(query->within) == 0) && !view->fields->expiring &&
           !view_is_zone_set(view) && view->store->context.kind->reader->nearest_single != NULL &&
           space_plainly_takes(view_space(view), points);
}

INLINE znear_status answer_single(const znear_view *view, const znear_query *query, const selection *selection,
                                  const double *point, znear_results *results) {
    const store *store = view->store;
    knn_single single;
    single.point = point;
    single.within = query->capped ? query->within : INFINITY;
    single.k = (int)query->k;
    TRY(results_begin(results, 1));
    TRY(results_reserve(results, selection, query->k, &single.columns));
    if (UNLIKELY(query->k * selection_row_bytes(selection, view_schema(view)) > selection->max_bytes ||
                 !store->context.kind->reader->nearest_single(&single, store->impl, &view->roots)))
        return answer_any(view, query, point, 1, results);
    *(uint32_t *)results->memory->counts.data = single.count;
    TRY(results_finish(results, view, selection, single.count, 1));
    results->distances = single.columns.distances;
    results->guarantee = ZNEAR_EXACT;
    results->blocks_examined = single.blocks_examined;
    results->points_examined = single.points_examined;
    return ZNEAR_OK;
}

__attribute__((noinline)) static znear_status answer_single_in_detail(const znear_view *view, const znear_query *query,
                                                                      const double *point, znear_results *results) {
    selection selection;
    if (selection_init(&selection, view, &query->select) != ZNEAR_OK) return answer_any(view, query, point, 1, results);
    return answer_single(view, query, &selection, point, results);
}

znear_status znear_nearest(const znear_view *view, const znear_query *query, const double *points, size_t count,
                           znear_results *results) {
    static const selection ids_alone = {.max_bytes = SIZE_MAX};

    const znear_select *select = &query->select;
    if (!suits_short_cut(view, query, points, count)) return answer_any(view, query, points, count, results);
    if (select->points | select->expiry | select->all_fields | select->field_count | select->max_bytes)
        return answer_single_in_detail(view, query, points, results);
    return answer_single(view, query, &ids_alone, points, results);
}
