/* Range search: a depth-first walk that skips the entries outside a region and takes whole those inside it. */
#include "kinds/search/sweep.h"
#include "kinds/morton/kernels.h"
#include "kinds/morton/source.h"

/* The entries of one node that are still to be walked. */
typedef struct stop {
    const block *node;
    uint32_t pending;
    uint32_t inside;   /* wholly in the region */
    uint32_t matching; /* wholly passing the filter */
} stop;

typedef struct block_sweep {
    sweep sweep;
    const list_format *format;
    stop stops[MAX_LANES];
    int depth;
} block_sweep;

static overlap entry_box_overlap(const block_sweep *self, const block *node, int entry) {
    int dims = self->format->dims;
    double low[MAX_DIMS], high[MAX_DIMS], unit = double_of((uint64_t)(1023 + node->exponent) << 52);
    for (int axis = 0; axis < dims; axis++) { /* Rounding cannot cross the true edge, which is itself a double. */
        low[axis] = block_origin(node)[axis] + node_lows(node, dims, axis)[entry] * unit;
        high[axis] = block_origin(node)[axis] + node_highs(node, dims, axis)[entry] * unit;
    }
    return region_box_overlap(&self->sweep.region, self->format->space, low, high);
}

static verdict judge_region(const block_sweep *self, const block *node, uint32_t entries) {
    const region *region = &self->sweep.region;
    double near[NODE_SIZE], far[NODE_SIZE];
    if (region->shape == ZNEAR_BALL)
        self->format->kernels->gaps(self->format->space, node, region->centre.key, near, far);
    verdict inside = {0};
    while (entries != 0) {
        int entry = pop_bit(&entries);
        overlap found = region->shape == ZNEAR_BALL ? region_ball_overlap(region, near[entry], far[entry])
                                                    : entry_box_overlap(self, node, entry);
        inside.some |= (uint32_t)(found != OVERLAP_NONE) << entry;
        inside.all |= (uint32_t)(found == OVERLAP_ALL) << entry;
    }
    return region->outside ? (verdict){~inside.all, ~inside.some} : inside;
}

static void enter_node(block_sweep *self, const block *node, bool inside, bool matching) {
    int dims = self->format->dims;
    const node_links *links = links_of(node, dims);
    const verdict certain = {UINT32_MAX, UINT32_MAX};
    verdict passes = matching ? certain : node_verdict(&self->sweep.search->filter, node, dims);
    passes.some &= low_bits(node->count);
    verdict lies = inside ? certain : judge_region(self, node, passes.some);
    stop entered = {node, passes.some & lies.some, lies.all, passes.all};
    self->stops[self->depth++] = entered;
    for (uint32_t doubtful = entered.pending & ~entered.inside; doubtful != 0;)
        prefetch_bytes(links->child[pop_bit(&doubtful)], leaf_bytes_about(self->format, LEAF_SIZE / 2));
}

static void tally_entry(const list_format *format, const block *node, int entry, tally *tally) {
    tally->count += links_of(node, format->dims)->size[entry];
    if (tally->column == NO_COLUMN) return;
    summaries all = node_summaries(node, format->dims);
    summary_add(&tally->values, summaries_get(&all, summaries_find(&all, tally->column), entry));
}

static znear_status advance(sweep *sweep, tally *tally) {
    block_sweep *self = (block_sweep *)sweep;
    for (sweep->slots = 0; sweep->slots == 0;) {
        while (self->depth > 0 && self->stops[self->depth - 1].pending == 0) self->depth--;
        if (self->depth == 0 || (tally != NULL && tally->any && tally->count > 0)) break;
        if (search_should_stop(sweep->search, 1)) return FAIL_STOPPED();

        stop *at = &self->stops[self->depth - 1];
        int entry = pop_bit(&at->pending);
        bool inside = at->inside >> entry & 1, matching = at->matching >> entry & 1;
        if (tally != NULL && inside && matching) {
            tally_entry(self->format, at->node, entry, tally);
            continue;
        }
        if (inside && matching && sweep_skips(sweep, links_of(at->node, self->format->dims)->size[entry])) continue;
        block *const *children = links_of(at->node, self->format->dims)->child;
        sweep->search->blocks_examined++;
        if ((at->node->leaves >> entry & 1) == 0) {
            enter_node(self, children[entry], inside, matching);
        } else {
            if (at->pending != 0)
                prefetch_bytes(children[__builtin_ctz(at->pending)], leaf_bytes_about(self->format, LEAF_SIZE));
            sweep_take(sweep, leaf_page(children[entry]), children[entry]->count, inside, matching);
        }
    }
    return ZNEAR_OK;
}

znear_status source_open_range(search *search, const source *source, const region *region, cursor **out) {
    const space *space = source->format->space;
    block_sweep *self = sweep_new(sizeof *self, search, space, source->format->schema, region, advance);
    if (self == NULL) return FAIL_MEMORY();
    self->format = source->format;
    self->depth = 0;
    enter_node(self, source->root, region->shape == ZNEAR_EVERYWHERE, filter_is_empty(&search->filter));
    *out = &self->sweep.cursor;
    return ZNEAR_OK;
}
