/* The `array` kind: Chan's search of points that are merely sorted, in a randomly shifted Morton order.
 *
 * Nothing is stored for the search but the points. A run of them lies in the smallest quadtree cube that holds its
 * first and its last, so a binary search is also a descent of a quadtree. The shift affects only the time. */
#include "base/random.h"
#include "kinds/layered/base.h"
#include "kinds/search/best.h"

enum { MOST_DIMS = 16, BULK_BITS = 44 };

/* Keys are ordered by their cells in a grid of 2^52 a side, whose outermost cells reach to infinity. */
static const int64_t LAST_CELL = (INT64_C(1) << 52) - 1;

typedef struct array {
    base base;
    int dims;
    double scale, unit; /* cells per unit of key, and its inverse */
    double origin[MOST_DIMS], shift[MOST_DIMS];
} array;

/* Never decreases as a coordinate grows, rounding and all. */
INLINE void cell_of_key(const array *self, const double *key, double offset, uint64_t *cell) {
    for (int axis = 0; axis < self->dims; axis++) {
        double x = (key[axis] + offset - self->origin[axis]) * self->scale + self->shift[axis];
        cell[axis] = (uint64_t)(int64_t)MIN(MAX(x, 0), (double)LAST_CELL);
    }
}

INLINE void cell_of_row(const array *self, size_t row, uint64_t *cell) {
    const space *space = &self->base.ground->space;
    const double *key = ref_point(folio_ref(&self->base.folio, row), space->width);
    double unit_vector[MOST_DIMS];
    if (space->fuzz > 0) space_keys(space, key, 0, 1, unit_vector), key = unit_vector;
    cell_of_key(self, key, 0, cell);
}

/* The axis whose highest differing bit is the highest decides. */
INLINE bool precedes(int dims, const uint64_t *a, const uint64_t *b) {
    uint64_t highest = 0;
    bool before = false;
    for (int axis = 0; axis < dims; axis++) {
        uint64_t differing = a[axis] ^ b[axis];
        bool decides = (highest < differing) & (highest < (highest ^ differing));
        highest = decides ? differing : highest;
        before = decides ? a[axis] < b[axis] : before;
    }
    return before;
}

/* The cube of the rows `first` to `last`, widened by the rounding of cell_of_key(). */
INLINE void cube_of(const array *self, size_t first, size_t last, double *low, double *high) {
    uint64_t a[MOST_DIMS], b[MOST_DIMS], differing = 1;
    cell_of_row(self, first, a), cell_of_row(self, last, b);
    for (int axis = 0; axis < self->dims; axis++) differing |= a[axis] ^ b[axis];
    uint64_t inner = UINT64_MAX >> __builtin_clzll(differing);
    for (int axis = 0; axis < self->dims; axis++) {
        int64_t start = (int64_t)(a[axis] & ~inner), end = (int64_t)(a[axis] | inner);
        double shift = self->shift[axis], origin = self->origin[axis];
        low[axis] = start == 0 ? -INFINITY : origin + ((double)(start - 4) - shift) * self->unit;
        high[axis] = end == LAST_CELL ? INFINITY : origin + ((double)(end + 4) - shift) * self->unit;
    }
}

/* ---- The search ---- */

typedef struct hunt {
    const array *array;
    search *search;
    probe from;
    best best;
    double gap; /* within which a better hit may lie */
    uint64_t query[MOST_DIMS], low[MOST_DIMS],
        high[MOST_DIMS]; /* the cells of the query, and of that reach's corners */
    bool stopped;
} hunt;

enum { FEW = 12 };

static void narrow(hunt *hunt) {
    const space *space = &hunt->search->ground->space;
    hunt->gap = space_outer_gap(space, hunt->best.limit);
    if (hunt->best.count == hunt->best.k) hunt->gap /= space_gap_tolerance(space, hunt->best.reach->eps);
    cell_of_key(hunt->array, hunt->from.key, -hunt->gap, hunt->low);
    cell_of_key(hunt->array, hunt->from.key, hunt->gap, hunt->high);
}

static void offer(hunt *hunt, size_t first, size_t count) {
    point_ref refs[FEW + 1];
    double distances[PAGE_SLOTS], limit = hunt->best.limit;
    for (size_t i = 0; i < count; i++) refs[i] = folio_ref(&hunt->array->base.folio, first + i);
    measure_refs(hunt->search->ground, &hunt->from, refs, (int)count, distances);
    for (size_t i = 0; i < count; i++)
        if (distances[i] <= hunt->best.limit && filter_passes(&hunt->search->filter, refs[i]))
            best_insert(&hunt->best, (hit){distances[i], refs[i]});
    if (hunt->best.limit != limit) narrow(hunt);
    hunt->search->points_examined += count;
    hunt->stopped |= search_should_stop(hunt->search, 1);
}

static bool is_out_of_reach(const hunt *hunt, size_t first, size_t last) {
    double low[MOST_DIMS], high[MOST_DIMS];
    cube_of(hunt->array, first, last, low, high);
    return space_box_gap(&hunt->search->ground->space, hunt->from.key, low, high) > hunt->gap;
}

/* Searches the half on the query's side, and the other if the reach has a corner there. */
static void search_run(hunt *hunt, size_t first, size_t count) {
    if (count <= FEW) return offer(hunt, first, count);
    if (hunt->stopped || (hunt->gap < INFINITY && is_out_of_reach(hunt, first, first + count - 1))) return;
    size_t half = count / 2, middle = first + half;
    const array *array = hunt->array;
    __builtin_prefetch(ref_point(folio_ref(&array->base.folio, middle - half / 2), array->base.ground->space.width));
    __builtin_prefetch(ref_point(folio_ref(&array->base.folio, middle + half / 2), array->base.ground->space.width));
    uint64_t pivot[MOST_DIMS];
    cell_of_row(array, middle, pivot);
    hunt->search->blocks_examined++;
    if (precedes(array->dims, hunt->query, pivot)) {
        search_run(hunt, first, half);
        if (!precedes(array->dims, hunt->high, pivot)) search_run(hunt, middle, count - half);
    } else {
        search_run(hunt, middle, count - half);
        if (!precedes(array->dims, pivot, hunt->low)) search_run(hunt, first, half);
    }
}

static znear_status array_nearest(search *search, const asking *asked) {
    const ground *ground = search->ground;
    hit room[SHORT_K];
    hunt hunt;
    hunt.array = (const array *)search->structure, hunt.search = search, hunt.stopped = false;
    for (size_t query = 0; query < asked->count; query++) {
        space_probe(&ground->space, asked->points + query * ground->space.width, &hunt.from);
        cell_of_key(hunt.array, hunt.from.key, 0, hunt.query);
        hunt.best = best_begin(&ground->schema, asked->reach, room, (size_t)asked->k);
        narrow(&hunt);
        search_run(&hunt, 0, hunt.array->base.count);
        if (hunt.stopped) return FAIL_STOPPED();
        best_answer(&hunt.best, asked, query);
    }
    return ZNEAR_OK;
}

/* ---- Streams and ranges, by the same cubes ---- */

typedef struct array_scout {
    scout scout;
    const array *array;
} array_scout;

static void run_box(const scout *scout, part run, double *low, double *high) {
    size_t end = MIN(((size_t)run.first + run.count) * PAGE_SLOTS, scout->folio.rows);
    cube_of(((const array_scout *)scout)->array, (size_t)run.first * PAGE_SLOTS, end - 1, low, high);
}

static void run_gaps(const scout *scout, const probe *from, part run, double *near, double *far) {
    const space *space = &((const array_scout *)scout)->array->base.ground->space;
    double low[MOST_DIMS], high[MOST_DIMS];
    run_box(scout, run, low, high);
    *near = space_box_gap(space, from->key, low, high);
    *far = space_box_reach(space, from->key, low, high);
}

static array_scout scout_for(const search *search) {
    const array *self = (const array *)search->structure;
    return (array_scout){{sizeof(array_scout), self->base.folio, run_gaps, run_box}, self};
}

static znear_status array_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    array_scout scout = scout_for(search);
    return folio_open_nearest(search, &scout.scout, reach, point, out);
}

static znear_status array_open_range(search *search, const region *region, cursor **out) {
    array_scout scout = scout_for(search);
    return folio_open_range(search, &scout.scout, region, out);
}

/* ---- Building ---- */

static znear_status fit_grid(array *self, const double *keys, size_t count) {
    double high[MOST_DIMS], extent = 0;
    TRY(keys_bulk(keys, count, self->dims, self->origin, high));
    for (int axis = 0; axis < self->dims; axis++) extent = MAX(extent, high[axis] - self->origin[axis]);
    self->unit = ldexp(1, (extent > 0 ? MAX(ilogb(extent), -900) : 0) - BULK_BITS);
    self->scale = 1 / self->unit;
    dice dice = {hash_seed, count};
    for (int axis = 0; axis < self->dims; axis++)
        self->shift[axis] = (double)(LAST_CELL / 3 + (int64_t)dice_below(&dice, (size_t)4 << BULK_BITS));
    return ZNEAR_OK;
}

typedef struct sorting {
    int dims;
    const uint64_t *cells;
    const cargo *cargo;
} sorting;

/* Once the build is cancelled all are equal, which ends the sort soon. */
static int compare_rows(const void *left, const void *right, void *context) {
    const sorting *self = context;
    if (cargo_is_cancelled(self->cargo)) return 0;
    const uint64_t *a = self->cells + (size_t)self->dims * *(const uint32_t *)left;
    const uint64_t *b = self->cells + (size_t)self->dims * *(const uint32_t *)right;
    return precedes(self->dims, b, a) - precedes(self->dims, a, b);
}

static znear_status array_build(base *base, ground *ground, cargo *cargo) {
    array *self = (array *)base;
    size_t dims = (size_t)(self->dims = ground->space.dims);
    double *keys = cargo_keys(cargo, &ground->space);
    uint64_t *cells = malloc(cargo->count * dims * sizeof *cells);
    uint32_t *order = malloc(cargo->count * sizeof *order);
    znear_status status =
        keys != NULL && cells != NULL && order != NULL ? fit_grid(self, keys, cargo->count) : FAIL_MEMORY();
    for (uint32_t i = 0; status == ZNEAR_OK && i < cargo->count; i++)
        cell_of_key(self, keys + i * dims, 0, cells + i * dims), order[i] = i;
    free(keys);
    if (status == ZNEAR_OK)
        qsort_r(order, cargo->count, sizeof *order, compare_rows, &(sorting){self->dims, cells, cargo});
    free(cells);
    if (status == ZNEAR_OK) status = base_fill(base, cargo, order);
    free(order);
    return status;
}

static void array_explain(const base *base, znear_method *method) {
    EXPLAIN(method, "%zu points in a randomly shifted Morton order, which answers every query", base->count);
}

static const reader array_reader = {array_nearest, array_open_nearest, array_open_range};

static const base_kind array_base = {.size = sizeof(array),
                                     .build = array_build,
                                     .reader = &array_reader,
                                     .recent = &morton_kind,
                                     .explain = array_explain};

const kind array_kind = {.name = "array", .max_dimension = MOST_DIMS, LAYERED(array_base)};
