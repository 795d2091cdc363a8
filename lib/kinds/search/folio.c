#include "kinds/search/folio.h"

#include "kinds/search/sweep.h"

/* ---- Nearest first ---- */

void *folio_enumerator_new(size_t size, search *search, const reach *reach, const scout *scout, part_opener *open) {
    size = round_up(size, _Alignof(max_align_t));
    folio_enumerator *self = enumerator_new(size + scout->size, search, reach, open);
    if (self == NULL) return NULL;
    self->scout = memcpy((char *)self + size, scout, scout->size);
    self->pooled = NULL;
    return self;
}

znear_status folio_open_run(enumerator *enumerator, part run) {
    enum { BRANCHES = 4 };

    const folio_enumerator *self = (folio_enumerator *)enumerator;
    const folio *folio = &self->scout->folio;
    if (run.count == 1) {
        int count = folio_rows_in(folio, run.first);
        slot_set pooled = self->pooled != NULL ? self->pooled[run.first] : 0;
        enumerator_pool_page(enumerator, folio_page(folio, run.first), count, low_bits(count) & ~pooled);
        return ZNEAR_OK;
    }
    uint32_t step = (run.count + BRANCHES - 1) / BRANCHES;
    for (uint32_t done = 0; done < run.count; done += step) {
        part branch = {.first = run.first + done, .count = MIN(step, run.count - done)};
        double near, far;
        self->scout->gaps(self->scout, &enumerator->from, branch, &near, &far);
        enumerator_push(enumerator, near, far, branch);
    }
    return ZNEAR_OK;
}

znear_status folio_open_nearest(search *search, const scout *scout, const reach *reach, const double *point,
                                cursor **out) {
    enumerator *self = folio_enumerator_new(sizeof(folio_enumerator), search, reach, scout, folio_open_run);
    if (self == NULL) return FAIL_MEMORY();
    znear_status status = enumerator_start(self, point);
    if (status == ZNEAR_OK) enumerator_push(self, 0, INFINITY, (part){.count = (uint32_t)folio_pages(&scout->folio)});
    return enumerator_hand_over(self, status, out);
}

/* ---- Ranges ---- */

typedef struct folio_sweep {
    sweep sweep;
    uint32_t next;       /* page */
    uint32_t inside_end; /* the pages before this are known to be inside */
    _Alignas(max_align_t) scout scout;
} folio_sweep;

static overlap judge_run(const folio_sweep *self, part run) {
    const region *region = &self->sweep.region;
    overlap found = OVERLAP_PART;
    if (region->shape == ZNEAR_EVERYWHERE) return OVERLAP_ALL;
    if (region->shape == ZNEAR_BALL) {
        double near, far;
        self->scout.gaps(&self->scout, &region->centre, run, &near, &far);
        found = region_ball_overlap(region, near, far);
    } else if (self->scout.box != NULL) {
        double low[MAX_DIMS], high[MAX_DIMS];
        self->scout.box(&self->scout, run, low, high);
        found = region_box_overlap(region, self->sweep.space, low, high);
    }
    return region->outside ? OVERLAP_ALL - found : found;
}

/* Of the runs that halving the whole would start at the next page, finds the longest that is decided, or else that one
 * page. So the walk needs no stack. */
static overlap judge_next(const folio_sweep *self, uint32_t pages, part *run) {
    for (uint32_t size = 1U << __builtin_ctz(self->next | 1U << 31);; size /= 2) {
        if (size / 2 >= pages - self->next) continue;
        *run = (part){.first = self->next, .count = MIN(size, pages - self->next)};
        overlap found = judge_run(self, *run);
        if (found != OVERLAP_PART || size == 1) return found;
    }
}

static znear_status advance(sweep *sweep, tally *tally) {
    folio_sweep *self = (folio_sweep *)sweep;
    const folio *folio = &self->scout.folio;
    uint32_t pages = (uint32_t)folio_pages(folio), work = 1 + sweep->schema->width / 8;
    bool matching = filter_is_empty(&sweep->search->filter);
    for (sweep->slots = 0; sweep->slots == 0 && self->next < pages;) {
        if (search_should_stop(sweep->search, work)) return FAIL_STOPPED();
        sweep->search->blocks_examined++;
        if (self->next >= self->inside_end) {
            part run;
            overlap found = judge_next(self, pages, &run);
            uint32_t end = run.first + run.count;
            bool counted = found == OVERLAP_ALL && matching && tally != NULL && tally->column == NO_COLUMN;
            if (counted) tally->count += MIN((size_t)end * PAGE_SLOTS, folio->rows) - (size_t)run.first * PAGE_SLOTS;
            if (found == OVERLAP_ALL) self->inside_end = end;
            if (found == OVERLAP_NONE || counted) {
                self->next = end;
                continue;
            }
        }
        int rows = folio_rows_in(folio, self->next);
        bool inside = self->next < self->inside_end;
        if (!inside || !matching || !sweep_skips(sweep, (size_t)rows))
            sweep_take(sweep, folio_page(folio, self->next), rows, inside, matching);
        self->next++;
    }
    return ZNEAR_OK;
}

znear_status folio_open_range(search *search, const scout *scout, const region *region, cursor **out) {
    const ground *ground = search->ground;
    folio_sweep *self = sweep_new(sizeof *self + scout->size, search, &ground->space, &ground->schema, region, advance);
    if (self == NULL) return FAIL_MEMORY();
    self->next = self->inside_end = 0;
    memcpy((char *)self + offsetof(folio_sweep, scout), scout, scout->size);
    *out = &self->sweep.cursor;
    return ZNEAR_OK;
}
