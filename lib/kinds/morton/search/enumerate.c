/* The nearest points among some blocks: a few by the kernels, and any number by the enumerator. */
#include "kinds/morton/search/block_tree.h"
#include "kinds/morton/search/kernels.h"
#include "kinds/search/enumerator.h"
#include "space/locality.h"

typedef struct block_enumerator {
    enumerator enumerator;
    const list_format *format;
} block_enumerator;

/* A Minkowski distance is known from a gap only within a factor, which from afar takes in whole regions. So there the
 * distance to a box is measured, and turned into the gap that promises as much. */
static double sharpen_gap(const enumerator *self, const block *child, double gap) {
    const space *space = &self->search->context->space;
    const double *low = block_low(child, space->dims), *high = block_high(child, space->dims);
    double nearest[MAX_DIMS];
    for (int axis = 0; axis < space->dims; axis++)
        nearest[axis] = MAX(low[axis], MIN(self->from.key[axis], high[axis]));
    double sharp = space_distance(space, &self->from, nearest) * (1 - 0x1p-40) / space->below;
    return child->count > 0 && sharp > gap ? sharp : gap;
}

/* The ids of a base's deleted points may have lost their text. */
static bool is_coincident(const enumerator *self, const block *block) {
    const search *search = self->search;
    return block->least != NOT_COINCIDENT && !(search->context->schema.text_ids && search->filter.deleted != NULL);
}

/* A part is the address of a block, plus this if the block is known to lie wholly in the search's confine. */
enum { INSIDE = 1 };

INLINE part part_of(const node_links *links, int entry, uint32_t inside) {
    return (part){.address = (const char *)links->child[entry] + (inside >> entry & INSIDE)};
}

INLINE uint32_t entries_passing(const enumerator *self, const list_format *format, const block *node) {
    const filter *filter = &self->search->filter;
    return low_bits(node->count) &
           (filter->count > 0 ? summaries_verdict(filter, node, format->dims).some : UINT32_MAX);
}

INLINE void push_entries(enumerator *self, const list_format *format, const block *node, uint32_t entries,
                         uint32_t inside) {
    const node_links *links = links_of(node, format->dims);
    if (UNLIKELY(is_coincident(self, node))) {
        point_ref any = block_least(node, format->dims);
        double distance = space_distance(format->space, &self->from, ref_point(any, format->schema->width));
        while (entries != 0) {
            int entry = pop_bit(&entries);
            enumerator_push_run(self, (hit){distance, block_least(links->child[entry], format->dims)},
                                part_of(links, entry, inside));
        }
        return;
    }
    double near[NODE_SIZE], far[NODE_SIZE];
    format->kernels->gaps(format->space, node, self->from.key, near, self->limits.resumes ? far : NULL);
    bool loose = format->space->below < format->space->above;
    while (entries != 0) {
        int entry = pop_bit(&entries);
        if (loose && near[entry] > 4 * (block_high(node, format->dims)[0] - block_low(node, format->dims)[0]))
            near[entry] = sharpen_gap(self, links->child[entry], near[entry]);
        enumerator_push(self, near[entry], self->limits.resumes ? far[entry] : INFINITY, part_of(links, entry, inside));
    }
}

static znear_status open_block(enumerator *self, part opened) {
    const list_format *format = ((block_enumerator *)self)->format;
    const block *block = opened.address;
    if (block->lane == 0) {
        enumerator_pool_page(self, leaf_page(block), block->count, low_bits(block->count));
        return ZNEAR_OK;
    }
    if (UNLIKELY(block->least != NOT_COINCIDENT)) TRY(enumerator_reserve_runs(self));
    push_entries(self, format, block, entries_passing(self, format, block), 0);
    return ZNEAR_OK;
}

static znear_status open_confined_block(enumerator *self, part opened) {
    const list_format *format = ((block_enumerator *)self)->format;
    filter *filter = &self->search->filter;
    uintptr_t inside = (uintptr_t)opened.address & INSIDE;
    const block *block = (const struct block *)((const char *)opened.address - inside);
    if (block->lane == 0) {
        confine *confine = filter->confine;
        if (inside) filter->confine = NULL;
        enumerator_pool_page(self, leaf_page(block), block->count, low_bits(block->count));
        filter->confine = confine;
        return ZNEAR_OK;
    }
    if (UNLIKELY(block->least != NOT_COINCIDENT)) TRY(enumerator_reserve_runs(self));
    uint32_t entries = entries_passing(self, format, block);
    verdict lies = inside ? (verdict){entries, entries} : confine_verdict(filter, block, entries);
    push_entries(self, format, block, entries & lies.some, lies.all);
    return ZNEAR_OK;
}

static znear_status start(enumerator *self, const block_tree *blocks, const double *point) {
    TRY(enumerator_start(self, point));
    enumerator_push(self, 0, INFINITY, (part){.address = blocks->root});
    return ZNEAR_OK;
}

znear_status block_tree_open_nearest(search *search, const block_tree *blocks, const knn_limits *limits,
                                     const double *point, hit_cursor **out) {
    const list_format *format = blocks->format;
    part_opener *open = search->filter.confine != NULL ? open_confined_block : open_block;
    block_enumerator *self = enumerator_new(sizeof *self, search, limits, open);
    if (self == NULL) return FAIL_MEMORY();
    self->format = format;
    self->enumerator.prefetched_bytes = leaf_bytes_about(format, LEAF_SIZE);
    return enumerator_finish_open(&self->enumerator, start(&self->enumerator, blocks, point), out);
}

/* Answers by enumeration, and exactly, the queries of a job that are UNANSWERED. */
__attribute__((noinline)) static znear_status enumerate_rest(const nearest_job *job) {
    const block_tree *blocks = &(block_tree){job->format, job->root};
    knn_limits exact = *job->limits;
    exact.eps = 0;
    exact.most = (size_t)job->k;
    hit_cursor *nearest = NULL;
    filter shared = job->search->filter;
    znear_status status = ZNEAR_OK;
    for (size_t query = 0; query < job->count && status == ZNEAR_OK; query++) {
        if (job->counts[query] != UNANSWERED) continue;
        const double *point = job->points + query * blocks->format->space->width;
        size_t first = query * job->k, end = first;
        if (job->search->filters != NULL) job->search->filter = job->search->filters[query];
        status = nearest == NULL ? block_tree_open_nearest(job->search, blocks, &exact, point, &nearest)
                                 : start((enumerator *)nearest, blocks, point);
        if (status == ZNEAR_OK) status = nearest->next(nearest, first + job->k, job->columns, &end);
        if (status == ZNEAR_OK && search_should_stop(job->search, 1)) status = FAIL_STOPPED();
        job->counts[query] = (uint32_t)(end - first);
    }
    job->search->filter = shared;
    if (nearest != NULL) nearest->free(nearest);
    return status;
}

INLINE znear_status run_job(search *search, const block_tree *blocks, const knn_batch *batch, const uint32_t *order) {
    nearest_job job = {search,        blocks->format, blocks->root, batch->limits,  batch->k,
                       batch->points, order,          batch->count, batch->columns, batch->counts};
    size_t unanswered = 0;
    if (UNLIKELY(batch->limits->resumes))
        while (unanswered < batch->count) batch->counts[unanswered++] = UNANSWERED;
    else
        TRY(blocks->format->kernels->nearest(&job, &unanswered));
    return UNLIKELY(unanswered > 0) ? enumerate_rest(&job) : ZNEAR_OK;
}

__attribute__((noinline)) static znear_status run_by_place(search *search, const block_tree *blocks,
                                                           const knn_batch *batch) {
    uint32_t *order;
    TRY(locality_order(batch->points, blocks->format->space->width, batch->count, &order));
    znear_status status = run_job(search, blocks, batch, order);
    znear_free(order);
    return status;
}

znear_status block_tree_nearest(search *search, const block_tree *blocks, const knn_batch *batch) {
    if (UNLIKELY(locality_pays(blocks->format->space->width, batch->count))) return run_by_place(search, blocks, batch);
    return run_job(search, blocks, batch, NULL);
}
