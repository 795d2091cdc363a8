/* Searching a base of vectors, to a recall or exactly. */
#include "kinds/vectors/approximate.h"
#include "kinds/vectors/batch_scan.h"
#include "kinds/vectors/vectors.h"

static coded_pages coded_pages_of(const vector_base *self) {
    return (coded_pages){self->base.pages, &self->index.book, self->index.blocks};
}

static bool is_approximate(const vector_base *self, const knn_limits *limits) {
    return self->index.quantizer != NULL && knn_limits_approximate(limits);
}

/* ---- The k nearest ---- */

typedef struct knn_state {
    const vector_base *base;
    search *search;
    search_workspace workspace;
} knn_state;

static znear_status find_head_start(void *state, const double *point, encoded_query *from, top_k *top) {
    knn_state *self = state;
    bool declined;
    return approximate_search(&self->base->index, &self->base->base.pages, self->search,
                              &(approximate_query){point, from, .recall = 0.8}, &self->workspace, top, &declined);
}

static znear_status answer_exactly(knn_state *self, const knn_batch *batch) {
    coded_pages coded = coded_pages_of(self->base);
    head_start start = {find_head_start, self};
    self->search->exact_path += batch->count;
    return coded_pages_nearest(&coded, self->search, batch, self->base->index.quantizer != NULL ? &start : NULL);
}

static znear_status answer(knn_state *self, const knn_batch *batch, size_t query, hit *room) {
    search *search = self->search;
    const index_context *context = search->context;
    const knn_limits *limits = batch->limits;
    coded_pages coded = coded_pages_of(self->base);
    encoded_query from;
    const double *point = batch->points + query * context->space.width;
    top_k top = top_k_begin(&context->schema, limits, room, (size_t)batch->k);
    bool declined;
    TRY(approximate_search(&self->base->index, &coded.pages, search,
                           &(approximate_query){point, &from, limits->recall, limits->checks}, &self->workspace, &top,
                           &declined));
    /* A short answer says that no more points match, which only an exact search can know. */
    if (declined || top.count < top.k) {
        top.count = 0;
        search->exact_path++;
        TRY(coded_pages_scan(&coded, search, &from, &top));
    }
    top_k_answer(&top, batch, query);
    return ZNEAR_OK;
}

static znear_status answer_approximately(knn_state *self, const knn_batch *batch) {
    hit *room = znear_malloc((size_t)batch->k * sizeof *room);
    znear_status status = room != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (size_t query = 0; query < batch->count && status == ZNEAR_OK; query++)
        status = answer(self, batch, query, room);
    znear_free(room);
    return status;
}

static znear_status vector_nearest(search *search, const knn_batch *batch) {
    knn_state self = {(const vector_base *)search->impl, search};
    znear_status status =
        is_approximate(self.base, batch->limits) ? answer_approximately(&self, batch) : answer_exactly(&self, batch);
    workspace_release(&self.workspace);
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

static uint32_t row_of(const page_array *pages, point_ref point) {
    size_t page_number = (size_t)((const char *)ref_page(point) - (const char *)pages->first) / pages->stride;
    return (uint32_t)(page_number * PAGE_SLOTS) + (uint32_t)ref_slot(point);
}

/* `refs` has room for the stage's points. */
static znear_status run_stage(staged *self, top_k *top, point_ref *refs, search_workspace *workspace) {
    enumerator *enumerator = &self->pages.enumerator;
    const page_array *pages = &self->base->base.pages;
    encoded_query from;
    approximate_query query = {enumerator->from.vector, &from, top->limits->recall, top->limits->checks, self->pooled};
    bool declined;
    TRY(approximate_search(&self->base->index, pages, enumerator->search, &query, workspace, top, &declined));
    if (declined || top->count == 0)
        return page_array_open_run(enumerator, (part){.count = (uint32_t)page_array_count(pages)});

    for (size_t i = 0; i < top->count; i++) refs[i] = top->hits[i].ref;
    TRY(enumerator_pool_points(enumerator, refs, top->count));
    for (size_t i = 0; i < top->count; i++) {
        uint32_t row = row_of(pages, refs[i]);
        self->pooled[row / PAGE_SLOTS] |= 1U << row % PAGE_SLOTS;
    }
    double gap = space_outer_gap(&enumerator->search->context->space, top->hits[0].distance);
    enumerator_push(enumerator, MIN(gap + fabs(gap) * 0x1p-16, enumerator->outer_gap), INFINITY,
                    (part){.first = 4 * (uint32_t)top->k});
    return ZNEAR_OK;
}

static znear_status open_stage(enumerator *enumerator, part stage) {
    if (stage.count > 0) return page_array_open_run(enumerator, stage);
    size_t k = stage.first;
    hit *room = znear_malloc(k * (sizeof(hit) + sizeof(point_ref)));
    if (room == NULL) return FAIL_MEMORY();
    top_k top = top_k_begin(&enumerator->search->context->schema, &enumerator->limits, room, k);
    search_workspace workspace = {0};
    znear_status status = run_stage((staged *)enumerator, &top, (point_ref *)(room + k), &workspace);
    workspace_release(&workspace);
    znear_free(room);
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
    if (status == ZNEAR_OK) enumerator_push_unbounded(enumerator, (part){.first = FIRST_STAGE});
    return enumerator_finish_open(enumerator, status, out);
}

static znear_status vector_open_range(search *search, const region *region, hit_cursor **out) {
    coded_pages coded = coded_pages_of((const vector_base *)search->impl);
    return coded_pages_open_range(&coded, search, region, out);
}

const kind_reader vector_reader = {vector_nearest, vector_open_nearest, vector_open_range};
