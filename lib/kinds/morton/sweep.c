/* Range search: a depth-first walk that skips the entries outside a region and takes whole those inside it. */
#include "kinds/morton/kernels.h"
#include "kinds/morton/source.h"

/* The entries of one node that are still to be walked. */
typedef struct stop {
    const block *node;
    uint32_t pending;
    uint32_t inside;   /* wholly in the region */
    uint32_t matching; /* wholly passing the filter */
} stop;

typedef struct sweep {
    cursor cursor;
    search *search;
    const list_format *format;
    region region;
    stop stops[MAX_LANES];
    int depth;

    const page *page; /* with `slots`, matches found and not yet given */
    slot_set slots;
    size_t point_count; /* the same, for a source that lists its points */
    point_ref points[];
} sweep;

static overlap entry_box_overlap(const sweep *self, const block *node, int entry) {
    int dims = self->format->dims;
    double low[MAX_DIMS], high[MAX_DIMS], unit = double_of((uint64_t)(1023 + node->exponent) << 52);
    for (int axis = 0; axis < dims; axis++) { /* Rounding cannot cross the true edge, which is itself a double. */
        low[axis] = block_origin(node)[axis] + node_lows(node, dims, axis)[entry] * unit;
        high[axis] = block_origin(node)[axis] + node_highs(node, dims, axis)[entry] * unit;
    }
    return region_box_overlap(&self->region, self->format->space, low, high);
}

static verdict judge_region(const sweep *self, const block *node, uint32_t entries) {
    const region *region = &self->region;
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

static void enter_node(sweep *self, const block *node, bool inside, bool matching) {
    int dims = self->format->dims;
    const node_links *links = links_of(node, dims);
    const verdict certain = {UINT32_MAX, UINT32_MAX};
    verdict passes = matching ? certain : filter_groups(&self->search->filter, node_summaries(node, dims), links->size);
    passes.some &= low_bits(node->count);
    verdict lies = inside ? certain : judge_region(self, node, passes.some);
    stop entered = {node, passes.some & lies.some, lies.all, passes.all};
    self->stops[self->depth++] = entered;
    for (uint32_t doubtful = entered.pending & ~entered.inside; doubtful != 0;)
        prefetch_bytes(links->child[pop_bit(&doubtful)],
                       leaf_page_offset(dims) + page_rows_bytes(self->format->schema->width) / 2);
}

static bool region_takes(const region *region, const space *space, const double *point) {
    if (region->shape == ZNEAR_EVERYWHERE) return true;
    bool holds = region->shape == ZNEAR_BALL ? space_distance(space, &region->centre, point) <= region->radius
                                             : region_box_holds(region, space, point);
    return holds != region->outside;
}

static slot_set slots_in_region(const sweep *self, const page *page, int count) {
    const region *region = &self->region;
    const space *space = self->format->space;
    slot_set inside = 0;
    if (region->shape == ZNEAR_BALL) {
        double distances[PAGE_SLOTS];
        space->kernels->measure_rows(space, &region->centre, page_point(page, space->width, 0), count, distances);
        for (int slot = 0; slot < count; slot++) inside |= (slot_set)(distances[slot] <= region->radius) << slot;
    } else {
        for (int slot = 0; slot < count; slot++)
            inside |= (slot_set)region_box_holds(region, space, page_point(page, space->width, slot)) << slot;
    }
    return region->outside ? ~inside : inside;
}

static void enter_leaf(sweep *self, const block *leaf, bool inside, bool matching) {
    self->page = leaf_page(leaf, self->format->dims);
    self->slots = low_bits(leaf->count);
    self->search->points_examined += leaf->count;
    if (!matching) self->slots = filter_slots(&self->search->filter, self->page, self->slots);
    if (!inside && self->slots != 0) self->slots &= slots_in_region(self, self->page, leaf->count);
}

static void tally_entry(const list_format *format, const block *node, int entry, tally *tally) {
    tally->count += links_of(node, format->dims)->size[entry];
    if (tally->column == NO_COLUMN) return;
    summary below = summary_get(node_summaries(node, format->dims) + tally->column, entry);
    summary_add(&tally->values, schema_type(format->schema, tally->column), &below);
}

/* Walks on until self->slots holds matches, or the end. With a tally, entries that match whole go there instead. */
static znear_status advance(sweep *self, tally *tally) {
    for (self->slots = 0; self->slots == 0;) {
        if (self->point_count > 0) {
            point_ref ref = self->points[--self->point_count];
            self->page = ref_page(ref);
            self->slots = 1U << ref_slot(ref);
            break;
        }
        while (self->depth > 0 && self->stops[self->depth - 1].pending == 0) self->depth--;
        if (self->depth == 0 || (tally != NULL && tally->any && tally->count > 0)) break;
        if (search_should_stop(self->search, 1)) return FAIL_STOPPED();

        stop *at = &self->stops[self->depth - 1];
        int entry = pop_bit(&at->pending);
        bool inside = at->inside >> entry & 1, matching = at->matching >> entry & 1;
        if (tally != NULL && inside && matching) {
            tally_entry(self->format, at->node, entry, tally);
            continue;
        }
        block *const *children = links_of(at->node, self->format->dims)->child;
        self->search->blocks_examined++;
        if ((at->node->leaves >> entry & 1) == 0) {
            enter_node(self, children[entry], inside, matching);
        } else {
            if (at->pending != 0)
                prefetch_bytes(children[__builtin_ctz(at->pending)],
                               leaf_page_offset(self->format->dims) + page_rows_bytes(self->format->schema->width));
            enter_leaf(self, children[entry], inside, matching);
        }
    }
    return ZNEAR_OK;
}

static znear_status sweep_next(cursor *base, size_t most, const hit_columns *columns, size_t *count) {
    sweep *self = (sweep *)base;
    int width = self->format->schema->width;
    while (*count < most) {
        if (self->slots == 0) TRY(advance(self, NULL));
        if (self->slots == 0) break;
        size_t at = *count;
        slot_set slots = self->slots;
        for (const page *page = self->page; slots != 0 && at < most; at++) {
            point_ref ref = ref_of(page, pop_bit(&slots));
            columns->ids[at] = *ref_id(ref, width);
            if (columns->refs != NULL) columns->refs[at] = ref;
        }
        self->slots = slots;
        *count = at;
    }
    return ZNEAR_OK;
}

static size_t sweep_bytes(const cursor *base) {
    return sizeof(sweep) + ((const sweep *)base)->point_count * sizeof(point_ref);
}

static void sweep_free(cursor *base) {
    free(base);
}

znear_status sweep_open(search *search, const source *source, const region *region, cursor **out) {
    const space *space = source->format->space;
    sweep *self = malloc(sizeof *self + source->point_count * sizeof(point_ref));
    if (self == NULL) return FAIL_MEMORY();
    self->cursor = (cursor){sweep_next, sweep_bytes, sweep_free};
    self->search = search;
    self->format = source->format;
    self->region = *region;
    self->depth = 0;
    self->slots = 0;
    self->point_count = 0;
    for (size_t i = 0; i < source->point_count; i++)
        if (region_takes(region, space, ref_point(source->points[i], space->width)))
            self->points[self->point_count++] = source->points[i];
    search->points_examined += source->point_count;
    if (source->root != NULL)
        enter_node(self, source->root, region->shape == ZNEAR_EVERYWHERE, search->filter.count == 0);
    *out = &self->cursor;
    return ZNEAR_OK;
}

znear_status sweep_tally(search *search, const source *source, const region *region, tally *tally) {
    const schema *schema = source->format->schema;
    cursor *opened;
    TRY(sweep_open(search, source, region, &opened));
    sweep *self = (sweep *)opened;
    znear_status status;
    while ((status = advance(self, tally)) == ZNEAR_OK && self->slots != 0) {
        tally->count += __builtin_popcount(self->slots);
        if (tally->column == NO_COLUMN) continue;
        summary values = summary_of_slots(schema, self->page, tally->column, self->slots);
        summary_add(&tally->values, schema_type(schema, tally->column), &values);
    }
    sweep_free(opened);
    return status;
}
