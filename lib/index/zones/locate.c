/* The zones that hold some points. The grid is the writer's, so this takes its turn between writes.
 *
 * A fence has its zone's id, so records are looked up only if there is something to test or to select in them. */
#include "index/read/search.h"
#include "index/zones/read.h"

typedef struct locator {
    const znear_view *live;
    search search;
    selection selection;
    bool reads_records;
    item_list candidates; /* whose extents hold the current point */
    item_list holding;    /* the fences that hold the points of the current run, point after point */
    size_t rows, most_rows;
    znear_results *results;
} locator;

static int compare_fences(const void *left, const void *right, void *schema) {
    return id_compare(schema, fence_id(*(fence *const *)left), fence_id(*(fence *const *)right));
}

static void sort_by_id(const schema *schema, void **fences, size_t count) {
    enum { INSERTION_SORT_MAX = 16 };

    if (count > INSERTION_SORT_MAX) return qsort_r(fences, count, sizeof *fences, compare_fences, (void *)schema);
    for (size_t next = 1; next < count; next++) {
        void *moving = fences[next];
        size_t at = next;
        for (; at > 0 && compare_fences(&moving, &fences[at - 1], (void *)schema) < 0; at--)
            fences[at] = fences[at - 1];
        fences[at] = moving;
    }
}

/* Appends to `holding`. */
static znear_status find_fences(locator *self, const double *point, plane_point place, uint32_t *count) {
    TRY(extent_grid_find(self->live->store->zones->fences, place, place, &self->candidates));
    TRY(buffer_reserve(&self->holding.memory, self->holding.count + self->candidates.count + 1, sizeof(void *)));
    void **candidates = item_list_items(&self->candidates);
    void **found = item_list_items(&self->holding) + self->holding.count;
    size_t held = 0;
    for (size_t i = 1; i < self->candidates.count; i++) prefetch(candidates[i]);
    for (size_t i = 0; i < self->candidates.count; i++) {
        found[held] = candidates[i];
        held += fence_holds(candidates[i], view_space(self->live), point);
    }
    sort_by_id(view_schema(self->live), found, held);
    self->holding.count += held;
    self->search.points_examined += self->candidates.count;
    *count = (uint32_t)held;
    return search_should_stop(&self->search, 1 + (uint32_t)self->candidates.count / 4) ? FAIL_STOPPED() : ZNEAR_OK;
}

static void make_id_keys(const locator *self, size_t first, id_key *keys) {
    void **fences = item_list_items(&self->holding) + first;
    int count = (int)MIN(self->holding.count - first, MOST_PENDING);
    for (int i = 0; i < count; i++) keys[i] = id_key_of_stored(view_schema(self->live), fence_id(fences[i]));
    if (count > 1) view_writer(self->live)->prefetch_ids(self->live->store->impl, keys, count);
}

/* Makes rows of the fences in `holding` whose zones are stored and match, and takes the others out of the counts. */
static void keep_matches(locator *self, const hit_columns *columns, uint32_t *counts, int point_count) {
    const filter *where = &self->search.filter;
    id_key keys[MOST_PENDING];
    size_t at = 0;
    for (int point = 0; point < point_count; point++) {
        size_t before = self->rows;
        for (size_t end = at + counts[point]; at < end; at++) {
            if (at % MOST_PENDING == 0) make_id_keys(self, at, keys);
            point_ref zone = view_find(self->live, &keys[at % MOST_PENDING]);
            if (zone == NULL || (where->count > 0 && !filter_passes(where, zone))) continue;
            if (self->live->store->zones->removed == 0 ||
                zone_fence(self->live, zone) == item_list_items(&self->holding)[at])
                hit_store(columns, self->rows++, (hit){0, zone}, view_schema(self->live)->width);
        }
        counts[point] = (uint32_t)(self->rows - before);
    }
}

/* Answers up to MOST_PENDING points, whose cache misses overlap. A run ends early once it has many fences. */
static znear_status locate_run(locator *self, const double *points, size_t count, uint32_t *counts, int *done) {
    enum { MANY_FENCES = 4096 };

    const space *space = view_space(self->live);
    plane_point places[MOST_PENDING];
    int most = (int)MIN(count, MOST_PENDING);
    for (int i = 0; i < most; i++) places[i] = plane_point_of(space, false, points + (ptrdiff_t)i * space->width);
    if (most > 1) extent_grid_prefetch(self->live->store->zones->fences, places, most);
    self->holding.count = 0;
    for (*done = 0; *done < most && self->holding.count < MANY_FENCES; ++*done)
        TRY(find_fences(self, points + (ptrdiff_t)*done * space->width, places[*done], &counts[*done]));

    hit_columns columns;
    TRY(results_reserve(self->results, &self->selection, self->rows + self->holding.count, &columns));
    if (self->reads_records) keep_matches(self, &columns, counts, *done);
    for (size_t i = 0; !self->reads_records && i < self->holding.count; i++)
        columns.ids[self->rows++] = *fence_id(item_list_items(&self->holding)[i]);
    return self->rows > self->most_rows ? FAIL_TOO_LARGE(&self->selection) : ZNEAR_OK;
}

static znear_status locate_all(locator *self, const znear_locate_query *query, const double *points, size_t count) {
    const znear_view *live = self->live;
    const space *space = view_space(live);
    if (!view_is_zone_set(live)) return FAIL(ZNEAR_EINVAL, "locate needs a zone set, and this is an index of points");
    if (count != 1 || !space_plainly_takes(space, points)) TRY(space_check_points(space, points, count, "query", 0));
    TRY(selection_init(&self->selection, live, &query->select));
    self->search.watch = query->watch;
    self->reads_records =
        self->selection.reads_pages || self->search.filter.count > 0 || live->store->zones->removed > 0;
    self->most_rows = MAX(self->selection.max_bytes / selection_row_bytes(&self->selection, view_schema(live)), 1);
    uint32_t *counts = self->results->memory->counts.data;
    for (size_t first = 0; first < count;) {
        int done;
        TRY(locate_run(self, points + first * space->width, count - first, counts + first, &done));
        first += (size_t)done;
    }
    TRY(results_reserve(self->results, &self->selection, self->rows, &(hit_columns){0}));
    TRY(results_finish(self->results, live, &self->selection, self->rows, count));
    results_report(self->results, &self->search, (guarantee){ZNEAR_EXACT});
    return ZNEAR_OK;
}

znear_status znear_locate(znear_index *zones, const znear_locate_query *query, const double *points, size_t count,
                          znear_results *results) {
    TRY(results_begin(results, count));
    results_memory *memory = results->memory;
    locator self = {&zones->live, .candidates = {memory->candidates}, .holding = {memory->holding}, .results = results};
    pthread_rwlock_rdlock(&zones->lock);
    znear_status status = search_begin(&self.search, self.live, &query->where, 0);
    if (status == ZNEAR_OK) status = locate_all(&self, query, points, count);
    search_end(&self.search);
    pthread_rwlock_unlock(&zones->lock);
    memory->candidates = self.candidates.memory;
    memory->holding = self.holding.memory;
    return status;
}
