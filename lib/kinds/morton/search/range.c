/* Range search: a depth-first walk that skips the entries outside a region and takes whole those inside it. */
#include "kinds/morton/search/block_tree.h"
#include "kinds/morton/search/kernels.h"
#include "kinds/search/grid.h"
#include "kinds/search/range_scan.h"

/* The entries of one node that are still to be walked. */
typedef struct scan_frame {
    const block *node;
    uint32_t pending;
    uint32_t inside;   /* wholly in the region */
    uint32_t matching; /* wholly passing the filter */
} scan_frame;

typedef struct block_scan {
    range_scan scan;
    const list_format *format;
    scan_frame stack[MAX_LANES];
    int depth;
} block_scan;

INLINE void entry_box(const block *node, int dims, int entry, double *low, double *high) {
    double unit = double_of((uint64_t)(1023 + node->exponent) << 52);
    for (int axis = 0; axis < dims; axis++) { /* Rounding cannot cross the true edge, which is itself a double. */
        low[axis] = block_origin(node)[axis] + node_lows(node, dims, axis)[entry] * unit;
        high[axis] = block_origin(node)[axis] + node_highs(node, dims, axis)[entry] * unit;
    }
}

static verdict judge_region(const list_format *format, const region *region, const block *node, uint32_t entries) {
    overlaps inside = {0};
    if (shape_of(region)->judge_gaps != NULL) {
        double near[NODE_SIZE], far[NODE_SIZE];
        format->kernels->gaps(format->space, node, region->centre.key, near, far);
        inside = shape_of(region)->judge_gaps(region, near, far, entries);
    } else {
        while (entries != 0) {
            int entry = pop_bit(&entries);
            double low[MAX_DIMS], high[MAX_DIMS];
            entry_box(node, format->dims, entry, low, high);
            overlap found = shape_of(region)->judge_box(region, format->space, low, high);
            inside.some |= (uint32_t)(found != OVERLAP_NONE) << entry;
            inside.all |= (uint32_t)(found == OVERLAP_ALL) << entry;
        }
    }
    return region->outside ? (verdict){~inside.all, ~inside.some} : (verdict){inside.some, inside.all};
}

/* Most nodes lie wholly inside a region or outside it, which their own box shows for a sixteenth of the work. */
verdict confine_verdict(const filter *filter, const block *node, uint32_t entries) {
    const confine *confine = filter->confine;
    if (entries == 0) return (verdict){0};
    list_format format = list_format_for(confine->space, filter->schema);
    overlap whole = confine_judge_box(confine, block_low(node, format.dims), block_high(node, format.dims));
    if (whole == OVERLAP_PART) return judge_region(&format, &confine->region, node, entries);
    return whole == OVERLAP_ALL ? (verdict){entries, entries} : (verdict){0};
}

static void enter_node(block_scan *self, const block *node, bool inside, bool matching) {
    int dims = self->format->dims;
    const node_links *links = links_of(node, dims);
    const verdict certain = {UINT32_MAX, UINT32_MAX};
    verdict passes = matching ? certain : node_verdict(&self->scan.search->filter, node, dims);
    passes.some &= low_bits(node->count);
    verdict lies = inside ? certain : judge_region(self->format, &self->scan.region, node, passes.some);
    scan_frame entered = {node, passes.some & lies.some, lies.all, passes.all};
    assert(self->depth < MAX_LANES);
    self->stack[self->depth++] = entered;
    for (uint32_t doubtful = entered.pending & ~entered.inside; doubtful != 0;)
        prefetch_bytes(links->child[pop_bit(&doubtful)], leaf_bytes_about(self->format, LEAF_SIZE / 2));
}

/* Takes an entry whole, unless it may lie in several cells of a grid. */
static bool aggregate_entry(const list_format *format, const block *node, int entry, aggregate *aggregate) {
    uint32_t size = links_of(node, format->dims)->size[entry];
    summary *values = &aggregate->values;
    if (aggregate->grid != NULL) {
        double low[MAX_DIMS], high[MAX_DIMS];
        entry_box(node, format->dims, entry, low, high);
        size_t cell = grid_cell_of_box(aggregate->grid, low, high);
        if (cell == SEVERAL_CELLS) return false;
        aggregate->grid->counts[cell] += size;
        if (aggregate->column != NO_COLUMN) values = &aggregate->grid->values[cell];
    } else {
        aggregate->count += size;
    }
    if (aggregate->column == NO_COLUMN) return true;
    summaries all = node_summaries(node, format->dims);
    summary_add(values, summaries_get(&all, summaries_find(&all, aggregate->column), entry));
    return true;
}

static znear_status advance(range_scan *scan, aggregate *aggregate) {
    block_scan *self = (block_scan *)scan;
    for (scan->slots = 0; scan->slots == 0;) {
        while (self->depth > 0 && self->stack[self->depth - 1].pending == 0) self->depth--;
        if (self->depth == 0 || (aggregate != NULL && aggregate->any && aggregate->count > 0)) break;
        if (search_should_stop(scan->search, 1)) return FAIL_STOPPED();

        scan_frame *at = &self->stack[self->depth - 1];
        int entry = pop_bit(&at->pending);
        bool inside = at->inside >> entry & 1, matching = at->matching >> entry & 1;
        if (aggregate != NULL && inside && matching && aggregate_entry(self->format, at->node, entry, aggregate))
            continue;
        if (inside && matching && range_scan_skips(scan, links_of(at->node, self->format->dims)->size[entry])) continue;
        block *const *children = links_of(at->node, self->format->dims)->child;
        scan->search->blocks_examined++;
        if ((at->node->leaves >> entry & 1) == 0) {
            enter_node(self, children[entry], inside, matching);
        } else {
            if (at->pending != 0)
                prefetch_bytes(children[__builtin_ctz(at->pending)], leaf_bytes_about(self->format, LEAF_SIZE));
            range_scan_take(scan, leaf_page(children[entry]), children[entry]->count, inside, matching);
        }
    }
    return ZNEAR_OK;
}

znear_status block_tree_open_range(search *search, const block_tree *blocks, const region *region, hit_cursor **out) {
    const space *space = blocks->format->space;
    block_scan *self = range_scan_new(sizeof *self, search, space, blocks->format->schema, region, advance);
    if (self == NULL) return FAIL_MEMORY();
    self->format = blocks->format;
    self->depth = 0;
    enter_node(self, blocks->root, region->shape == ZNEAR_EVERYWHERE, filter_is_empty(&search->filter));
    *out = &self->scan.cursor;
    return ZNEAR_OK;
}
