/* Searching a base of vectors, to a recall or exactly. */
#include "base/rank.h"
#include "kinds/vectors/exact_scan.h"
#include "kinds/vectors/vectors.h"

static coded_pages coded_pages_of(const vector_base *self) {
    return (coded_pages){self->base.pages, &self->index.book, self->index.blocks};
}

static bool is_approximate(const vector_base *self, const knn_limits *limits) {
    return self->index.quantizer != NULL && !limits->exact && (limits->recall > 0 || limits->checks > 0);
}

static search_target target_for(const knn_limits *limits, size_t k) {
    return (search_target){k, level_of_recall(limits->recall), limits->checks};
}

/* Sets *refs to the points in the workspace's pool, which are to be measured, or to NULL if the candidate index
 * declined. */
static znear_status find_candidates(const vector_base *self, search *search, const code *from, search_target target,
                                    const slot_set *pooled, search_workspace *workspace, point_ref **refs) {
    target.records = &self->base.pages;
    target.left_out = pooled;
    const candidate_pool *pool = &workspace->pool;
    bool declined;
    *refs = NULL;
    TRY(candidate_index_search(&self->index, search, from, target, workspace, &declined));
    if (declined) return ZNEAR_OK;
    TRY(buffer_reserve(&workspace->runs, pool->count + 1, sizeof(point_ref)));
    *refs = workspace->runs.data;
    for (size_t i = 0; i < pool->count; i++) (*refs)[i] = page_array_plain_ref(&self->base.pages, pool->rows[i]);
    return ZNEAR_OK;
}

/* ---- The k nearest ---- */

typedef struct knn_state {
    const vector_base *base;
    search *search;
    bool approximate;
    search_target target;
    search_workspace workspace;
    hit *room;
} knn_state;

/* An exact search starts with an approximate one too, whose last answer lets the scan rule out most points from the
 * start. */
static znear_status answer(knn_state *self, const knn_batch *batch, size_t query) {
    search *search = self->search;
    const index_context *context = search->context;
    coded_pages coded = coded_pages_of(self->base);
    encoded_query from;
    encoded_query_init(&from, &context->space, coded.book, batch->points + query * context->space.width);
    top_k top = top_k_begin(&context->schema, batch->limits, self->room, (size_t)batch->k);
    point_ref *refs = NULL;
    if (self->base->index.quantizer != NULL)
        TRY(find_candidates(self->base, search, &from.code, self->target, NULL, &self->workspace, &refs));
    if (refs != NULL) top_k_measure(&top, search, &from.probe, refs, self->workspace.pool.count);
    if (!self->approximate || top.count < top.k) {
        top.count = 0;
        search->exact_path++;
        TRY(coded_pages_scan(&coded, search, &from, &top));
    }
    top_k_answer(&top, batch, query);
    return ZNEAR_OK;
}

static znear_status vector_nearest(search *search, const knn_batch *batch) {
    const vector_base *base = (const vector_base *)search->impl;
    size_t k = (size_t)batch->k;
    bool approximate = is_approximate(base, batch->limits);
    knn_state self = {base, search, approximate,
                      target_for(approximate ? batch->limits : &(knn_limits){.recall = 0.8}, k),
                      .room = znear_malloc(k * sizeof(hit))};
    znear_status status = self.room != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (size_t query = 0; query < batch->count && status == ZNEAR_OK; query++) status = answer(&self, batch, query);
    workspace_release(&self.workspace);
    znear_free(self.room);
    return status;
}

/* ---- Streams ---- */

/* A nearly sorted stream comes in stages. Each is a search for four times as many neighbours as the last, among the
 * points not yet pooled, and the next waits behind that many. The last stage is the exact enumeration of the rest. A
 * stage is a part with no pages, whose `first` is the number to search for. */
typedef struct staged {
    page_array_enumerator pages;
    const vector_base *base;
    slot_set pooled[];
} staged;

enum { FIRST_STAGE = 10 };

/* A gap just beyond the nearest `most` pooled points. `distances` has room for them all. */
static double gap_behind(const enumerator *self, size_t most, ranked *distances) {
    if (self->pool_count == 0) return 0;
    for (size_t i = 0; i < self->pool_count; i++) distances[i].key = ((const hit *)self->pool.data)[i].distance;
    size_t nth = MIN(most, self->pool_count) - 1;
    rank_select(distances, self->pool_count, nth);
    return MIN(space_outer_gap(&self->search->context->space, distances[nth].key) * (1 + 0x1p-16), self->outer_gap);
}

static znear_status run_stage(staged *self, uint32_t k, search_workspace *workspace) {
    enumerator *enumerator = &self->pages.enumerator;
    const candidate_pool *pool = &workspace->pool;
    point_ref *refs;
    TRY(find_candidates(self->base, enumerator->search, &((const code_bounds *)self->pages.bounds)->from,
                        target_for(&enumerator->limits, k), self->pooled, workspace, &refs));
    if (refs == NULL)
        return page_array_open_run(enumerator, (part){.count = (uint32_t)page_array_count(&self->base->base.pages)});
    TRY(buffer_reserve(&workspace->queue, enumerator->pool_count + pool->count + 1, sizeof(ranked)));
    prefetch_refs(&enumerator->search->context->schema, refs, (int)MIN(pool->count, PAGE_SLOTS));
    TRY(enumerator_pool_points(enumerator, refs, pool->count));
    for (size_t i = 0; i < pool->count; i++)
        self->pooled[pool->rows[i] / PAGE_SLOTS] |= 1U << pool->rows[i] % PAGE_SLOTS;
    double gap = gap_behind(enumerator, k == FIRST_STAGE ? k : k - k / 4, workspace->queue.data);
    enumerator_push(enumerator, gap, INFINITY, (part){.first = 4 * k});
    return ZNEAR_OK;
}

static znear_status open_stage(enumerator *enumerator, part stage) {
    if (stage.count > 0) return page_array_open_run(enumerator, stage);
    search_workspace workspace = {0};
    znear_status status = run_stage((staged *)enumerator, stage.first, &workspace);
    workspace_release(&workspace);
    return status;
}

static znear_status vector_open_nearest(search *search, const knn_limits *limits, const double *point,
                                        hit_cursor **out) {
    const vector_base *base = (const vector_base *)search->impl;
    coded_pages coded = coded_pages_of(base);
    if (!is_approximate(base, limits)) {
        search->exact_path++;
        return coded_pages_open_nearest(&coded, search, limits, point, out);
    }
    code_bounds bounds;
    code_bounds_init(&bounds, &coded, point);
    size_t bitmap_bytes = page_array_count(&coded.pages) * sizeof(slot_set);
    staged *self = page_array_enumerator_new(sizeof *self + bitmap_bytes, search, limits, &bounds.bounds, open_stage);
    if (self == NULL) return FAIL_MEMORY();
    self->base = base;
    self->pages.pooled = memset(self->pooled, 0, bitmap_bytes);
    enumerator *enumerator = &self->pages.enumerator;
    znear_status status = enumerator_start(enumerator, point);
    if (status == ZNEAR_OK) enumerator_push(enumerator, 0, INFINITY, (part){.first = FIRST_STAGE});
    return enumerator_finish_open(enumerator, status, out);
}

static znear_status vector_open_range(search *search, const region *region, hit_cursor **out) {
    coded_pages coded = coded_pages_of((const vector_base *)search->impl);
    return coded_pages_open_range(&coded, search, region, out);
}

const kind_reader vector_reader = {vector_nearest, vector_open_nearest, vector_open_range};
