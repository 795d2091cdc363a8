#include "kinds/search/page_array.h"

#include "kinds/search/grid.h"
#include "kinds/search/range_scan.h"

/* ---- Nearest first ---- */

void *page_array_enumerator_new(size_t size, search *search, const knn_limits *limits, const page_bounds *bounds,
                                part_opener *open) {
    size = round_up(size, _Alignof(max_align_t));
    page_array_enumerator *self = enumerator_new(size + bounds->size, search, limits, open);
    if (self == NULL) return NULL;
    self->bounds = memcpy((char *)self + size, bounds, bounds->size);
    self->pooled = NULL;
    return self;
}

static bool is_beyond_confine(const page_array_enumerator *self, part run) {
    const confine *confine = self->enumerator.search->filter.confine;
    if (!UNLIKELY(confine != NULL) || self->bounds->box == NULL) return false;
    double low[MAX_DIMS], high[MAX_DIMS];
    self->bounds->box(self->bounds, run, low, high);
    return confine_judge_box(confine, low, high) == OVERLAP_NONE;
}

/* Returns whether its points coincide, and so it waits as a run. */
static bool push_if_coincident(page_array_enumerator *self, part run) {
    enumerator *enumerator = &self->enumerator;
    const search *search = enumerator->search;
    point_ref least =
        self->bounds->least != NULL ? self->bounds->least(self->bounds, search->filter.deleted, run) : NULL;
    if (least == NULL || enumerator_reserve_runs(enumerator) != ZNEAR_OK) return false;
    const space *space = &search->context->space;
    double distance = space_distance(space, &enumerator->from, ref_point(least, space->width));
    enumerator_push_run(enumerator, (hit){distance, least}, run);
    return true;
}

znear_status page_array_open_run(enumerator *enumerator, part run) {
    enum { BRANCHES = 4 };

    page_array_enumerator *self = (page_array_enumerator *)enumerator;
    const page_array *pages = &self->bounds->pages;
    if (run.count == 1) {
        int count = page_array_rows_in(pages, run.first);
        slot_set pooled = self->pooled != NULL ? self->pooled[run.first] : 0;
        enumerator_pool_page(enumerator, page_array_at(pages, run.first), count, low_bits(count) & ~pooled);
        return ZNEAR_OK;
    }
    double least_gap = space_least_gap(&enumerator->search->context->space);
    uint32_t step = (run.count + BRANCHES - 1) / BRANCHES;
    for (uint32_t done = 0; done < run.count; done += step) {
        part branch = {.first = run.first + done, .count = MIN(step, run.count - done)};
        if (is_beyond_confine(self, branch) || push_if_coincident(self, branch)) continue;
        double near, far;
        self->bounds->gaps(self->bounds, &enumerator->from, branch, &near, &far);
        enumerator_push(enumerator, MAX(near, least_gap), far, branch);
    }
    return ZNEAR_OK;
}

znear_status page_array_open_nearest(search *search, const page_bounds *bounds, const knn_limits *limits,
                                     const double *point, hit_cursor **out) {
    enumerator *self =
        page_array_enumerator_new(sizeof(page_array_enumerator), search, limits, bounds, page_array_open_run);
    if (self == NULL) return FAIL_MEMORY();
    znear_status status = enumerator_start(self, point);
    if (status == ZNEAR_OK)
        enumerator_push_unbounded(self, (part){.count = (uint32_t)page_array_count(&bounds->pages)});
    return enumerator_finish_open(self, status, out);
}

/* ---- Ranges ---- */

typedef struct page_array_scan {
    range_scan scan;
    uint32_t next;       /* page */
    uint32_t inside_end; /* the pages before this are known to be inside */
    _Alignas(max_align_t) page_bounds bounds;
} page_array_scan;

static overlap judge_run(const page_array_scan *self, part run) {
    const region *region = &self->scan.region;
    overlap found = OVERLAP_PART;
    if (region->shape == ZNEAR_EVERYWHERE) return OVERLAP_ALL;
    if (shape_of(region)->judge_gaps != NULL) {
        double near, far;
        self->bounds.gaps(&self->bounds, &region->centre, run, &near, &far);
        found = region_judge_gaps(region, near, far);
    } else if (self->bounds.box != NULL) {
        double low[MAX_DIMS], high[MAX_DIMS];
        self->bounds.box(&self->bounds, run, low, high);
        found = shape_of(region)->judge_box(region, self->scan.space, low, high);
    }
    return region->outside ? OVERLAP_ALL - found : found;
}

/* Only a run that has a box can be wholly in the box of a grid. */
static size_t cell_of_run(const page_array_scan *self, const grid *grid, part run) {
    double low[MAX_DIMS], high[MAX_DIMS];
    self->bounds.box(&self->bounds, run, low, high);
    return grid_cell_of_box(grid, low, high);
}

/* Takes a run of matches whole, unless it may lie in several cells of a grid. */
static bool count_run(const page_array_scan *self, part run, aggregate *aggregate) {
    size_t first = (size_t)run.first * PAGE_SLOTS;
    size_t rows = MIN((size_t)run.count * PAGE_SLOTS, self->bounds.pages.rows - first);
    if (aggregate->grid == NULL) {
        aggregate->count += rows;
        return true;
    }
    size_t cell = cell_of_run(self, aggregate->grid, run);
    if (cell != SEVERAL_CELLS) aggregate->grid->counts[cell] += (uint32_t)rows;
    return cell != SEVERAL_CELLS;
}

/* Of the runs that halving the whole would start at the next page, finds the longest that is decided, or else that one
 * page. So the walk needs no stack. With a grid, a long run is decided only within one cell. */
static overlap judge_next(const page_array_scan *self, uint32_t page_count, const grid *grid, part *run) {
    enum { SHORT_RUN = 4 };

    for (uint32_t size = 1U << __builtin_ctz(self->next | 1U << 31);; size /= 2) {
        if (size / 2 >= page_count - self->next) continue;
        *run = (part){.first = self->next, .count = MIN(size, page_count - self->next)};
        overlap found = judge_run(self, *run);
        if (found == OVERLAP_ALL && grid != NULL && size > SHORT_RUN && cell_of_run(self, grid, *run) == SEVERAL_CELLS)
            continue;
        if (found != OVERLAP_PART || size == 1) return found;
    }
}

static znear_status advance(range_scan *scan, aggregate *aggregate) {
    page_array_scan *self = (page_array_scan *)scan;
    const page_array *pages = &self->bounds.pages;
    uint32_t page_count = (uint32_t)page_array_count(pages), work = 1 + scan->schema->width / 8;
    bool matching = filter_is_empty(&scan->search->filter);
    bool only_counts = matching && aggregate != NULL && aggregate->column == NO_COLUMN;
    for (scan->slots = 0; scan->slots == 0 && self->next < page_count;) {
        if (search_should_stop(scan->search, work)) return FAIL_STOPPED();
        scan->search->blocks_examined++;
        if (self->next >= self->inside_end) {
            part run;
            overlap found = judge_next(self, page_count, only_counts ? aggregate->grid : NULL, &run);
            uint32_t end = run.first + run.count;
            bool counted = found == OVERLAP_ALL && only_counts && count_run(self, run, aggregate);
            if (found == OVERLAP_ALL) self->inside_end = end;
            if (found == OVERLAP_NONE || counted) {
                self->next = end;
                continue;
            }
        }
        int rows = page_array_rows_in(pages, self->next);
        bool inside = self->next < self->inside_end;
        if (!inside || !matching || !range_scan_skips(scan, (size_t)rows))
            range_scan_take(scan, page_array_at(pages, self->next), rows, inside, matching);
        self->next++;
    }
    return ZNEAR_OK;
}

znear_status page_array_open_range(search *search, const page_bounds *bounds, const region *region, hit_cursor **out) {
    const index_context *context = search->context;
    page_array_scan *self =
        range_scan_new(sizeof *self + bounds->size, search, &context->space, &context->schema, region, advance);
    if (self == NULL) return FAIL_MEMORY();
    self->next = self->inside_end = 0;
    memcpy((char *)self + offsetof(page_array_scan, bounds), bounds, bounds->size);
    *out = &self->scan.cursor;
    return ZNEAR_OK;
}
