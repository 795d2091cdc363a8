/* The nearest points among some blocks: a few by the kernels of knn_bfs.h and knn_dfs.h, and any number by the
 * enumerator. */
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

static void open_node(enumerator *self, const list_format *format, const block *node) {
    const node_links *links = links_of(node, format->dims);
    uint32_t entries = low_bits(node->count);
    if (self->search->filter.count > 0) entries &= node_verdict(&self->search->filter, node, format->dims).some;
    if (UNLIKELY(is_coincident(self, node))) {
        point_ref any = block_least(node, format->dims);
        double distance = space_distance(format->space, &self->from, ref_point(any, format->schema->width));
        while (entries != 0) {
            const block *child = links->child[pop_bit(&entries)];
            enumerator_push_run(self, (hit){distance, block_least(child, format->dims)}, (part){.address = child});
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
        enumerator_push(self, near[entry], self->limits.resumes ? far[entry] : INFINITY,
                        (part){.address = links->child[entry]});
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
    open_node(self, format, block);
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
    block_enumerator *self = enumerator_new(sizeof *self, search, limits, open_block);
    if (self == NULL) return FAIL_MEMORY();
    self->format = format;
    self->enumerator.prefetched_bytes = leaf_bytes_about(format, LEAF_SIZE);
    return enumerator_finish_open(&self->enumerator, start(&self->enumerator, blocks, point), out);
}

/* Answers by enumeration, and exactly, the queries of a job that are UNANSWERED. */
__attribute__((noinline)) static znear_status enumerate_rest(const nearest_job *job, const block_tree *blocks) {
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

znear_status block_tree_nearest(search *search, const block_tree *blocks, const knn_batch *batch) {
    const list_format *format = blocks->format;
    uint32_t *order = NULL;
    size_t unanswered = 0;
    if (locality_pays(format->space->width, batch->count))
        TRY(locality_order(batch->points, format->space->width, batch->count, &order));
    nearest_job job = {search,        format, blocks->root, batch->limits,  batch->k,
                       batch->points, order,  batch->count, batch->columns, batch->counts};
    znear_status status = ZNEAR_OK;
    if (!batch->limits->resumes)
        status = format->kernels->nearest(&job, &unanswered);
    else
        while (unanswered < batch->count) batch->counts[unanswered++] = UNANSWERED;
    if (status == ZNEAR_OK && unanswered > 0) status = enumerate_rest(&job, blocks);
    if (order != NULL) znear_free(order);
    return status;
}
