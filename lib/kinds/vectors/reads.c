/* Searching a base of vectors, to a recall or exactly. */
#include "base/rank.h"
#include "kinds/vectors/scan.h"
#include "kinds/vectors/vectors.h"

static scroll scroll_of(const vector_base *self) {
    return (scroll){self->base.folio, &self->finder.book, self->finder.blocks};
}

static bool is_rough(const vector_base *self, const reach *reach) {
    return self->finder.router != NULL && !reach->exact && (reach->recall > 0 || reach->checks > 0);
}

static demand demand_for(const reach *reach, size_t k) {
    return (demand){k, level_of_recall(reach->recall), reach->checks};
}

/* Sets *refs to the points in the workspace's pool, which are to be measured, or to NULL if the finder declined. */
static znear_status shortlist(const vector_base *self, search *search, const code *from, demand demand,
                              const slot_set *pooled, workspace *workspace, point_ref **refs) {
    demand.records = &self->base.folio;
    demand.left_out = pooled;
    const pool *pool = &workspace->pool;
    bool declined;
    *refs = NULL;
    TRY(finder_shortlist(&self->finder, search, from, demand, workspace, &declined));
    if (declined) return ZNEAR_OK;
    TRY(buffer_reserve(&workspace->runs, pool->count + 1, sizeof(point_ref)));
    *refs = workspace->runs.data;
    for (size_t i = 0; i < pool->count; i++) (*refs)[i] = folio_plain_ref(&self->base.folio, pool->rows[i]);
    return ZNEAR_OK;
}

/* ---- The k nearest ---- */

typedef struct quest {
    const vector_base *base;
    search *search;
    bool rough;
    demand demand;
    workspace workspace;
    hit *room;
} quest;

/* An exact search starts with a rough one too, whose last answer lets the scan rule out most points from the start. */
static znear_status answer(quest *self, const asking *asked, size_t query) {
    search *search = self->search;
    const ground *ground = search->ground;
    scroll scroll = scroll_of(self->base);
    sight from;
    sight_init(&from, &ground->space, scroll.book, asked->points + query * ground->space.width);
    best best = best_begin(&ground->schema, asked->reach, self->room, (size_t)asked->k);
    point_ref *refs = NULL;
    if (self->base->finder.router != NULL)
        TRY(shortlist(self->base, search, &from.code, self->demand, NULL, &self->workspace, &refs));
    if (refs != NULL) best_measure(&best, search, &from.probe, refs, self->workspace.pool.count);
    if (!self->rough || best.count < best.k) {
        best.count = 0;
        search->exact_path++;
        TRY(scroll_scan(&scroll, search, &from, &best));
    }
    best_answer(&best, asked, query);
    return ZNEAR_OK;
}

static znear_status vector_nearest(search *search, const asking *asked) {
    const vector_base *base = (const vector_base *)search->structure;
    size_t k = (size_t)asked->k;
    bool rough = is_rough(base, asked->reach);
    quest self = {base, search, rough, demand_for(rough ? asked->reach : &(reach){.recall = 0.8}, k),
                  .room = znear_malloc(k * sizeof(hit))};
    znear_status status = self.room != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (size_t query = 0; query < asked->count && status == ZNEAR_OK; query++) status = answer(&self, asked, query);
    workspace_release(&self.workspace);
    znear_free(self.room);
    return status;
}

/* ---- Streams ---- */

/* A nearly sorted stream comes in stages. Each is a search for four times as many neighbours as the last, among the
 * points not yet pooled, and the next waits behind that many. The last stage is the exact enumeration of the rest. A
 * stage is a part with no pages, whose `first` is the number to search for. */
typedef struct staged {
    folio_enumerator folio;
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
    return MIN(space_outer_gap(&self->search->ground->space, distances[nth].key) * (1 + 0x1p-16), self->outer_gap);
}

static znear_status run_stage(staged *self, uint32_t k, workspace *workspace) {
    enumerator *enumerator = &self->folio.enumerator;
    const pool *pool = &workspace->pool;
    point_ref *refs;
    TRY(shortlist(self->base, enumerator->search, &((const scroll_scout *)self->folio.scout)->from,
                  demand_for(&enumerator->reach, k), self->pooled, workspace, &refs));
    if (refs == NULL)
        return folio_open_run(enumerator, (part){.count = (uint32_t)folio_pages(&self->base->base.folio)});
    TRY(buffer_reserve(&workspace->queue, enumerator->pool_count + pool->count + 1, sizeof(ranked)));
    prefetch_refs(&enumerator->search->ground->schema, refs, (int)MIN(pool->count, PAGE_SLOTS));
    TRY(enumerator_pool_points(enumerator, refs, pool->count));
    for (size_t i = 0; i < pool->count; i++)
        self->pooled[pool->rows[i] / PAGE_SLOTS] |= 1U << pool->rows[i] % PAGE_SLOTS;
    double gap = gap_behind(enumerator, k == FIRST_STAGE ? k : k - k / 4, workspace->queue.data);
    enumerator_push(enumerator, gap, INFINITY, (part){.first = 4 * k});
    return ZNEAR_OK;
}

static znear_status open_stage(enumerator *enumerator, part stage) {
    if (stage.count > 0) return folio_open_run(enumerator, stage);
    workspace workspace = {0};
    znear_status status = run_stage((staged *)enumerator, stage.first, &workspace);
    workspace_release(&workspace);
    return status;
}

static znear_status vector_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    const vector_base *base = (const vector_base *)search->structure;
    scroll scroll = scroll_of(base);
    if (!is_rough(base, reach)) {
        search->exact_path++;
        return scroll_open_nearest(&scroll, search, reach, point, out);
    }
    scroll_scout scout;
    scroll_scout_init(&scout, &scroll, point);
    size_t marks = folio_pages(&scroll.folio) * sizeof(slot_set);
    staged *self = folio_enumerator_new(sizeof *self + marks, search, reach, &scout.scout, open_stage);
    if (self == NULL) return FAIL_MEMORY();
    self->base = base;
    self->folio.pooled = memset(self->pooled, 0, marks);
    enumerator *enumerator = &self->folio.enumerator;
    znear_status status = enumerator_start(enumerator, point);
    if (status == ZNEAR_OK) enumerator_push(enumerator, 0, INFINITY, (part){.first = FIRST_STAGE});
    return enumerator_hand_over(enumerator, status, out);
}

static znear_status vector_open_range(search *search, const region *region, cursor **out) {
    scroll scroll = scroll_of((const vector_base *)search->structure);
    return scroll_open_range(&scroll, search, region, out);
}

const reader vector_reader = {vector_nearest, vector_open_nearest, vector_open_range};
