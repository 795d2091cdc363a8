#include "kinds/array/array.h"

#include "base/random.h"
#include "kernels/kernels.h"

ISA_TABLE(array_kernels, array_kernel_table);

static znear_status array_nearest(search *search, const asking *asked) {
    return array_kernel_table[search->ground->space.kernels->isa]->nearest(search, asked);
}

/* ---- Streams and ranges, by the same cubes ---- */

typedef struct array_scout {
    scout scout;
    const array *array;
} array_scout;

static size_t last_row(const scout *scout, part run) {
    return MIN(((size_t)run.first + run.count) * PAGE_SLOTS, scout->folio.rows) - 1;
}

static void run_box(const scout *scout, part run, double *low, double *high) {
    const array *self = ((const array_scout *)scout)->array;
    shape any = SHAPE_any(&self->base.ground->space);
    uint64_t first[ARRAY_DIMS], last[ARRAY_DIMS];
    cell_of_row(any, self, (size_t)run.first * PAGE_SLOTS, first);
    cell_of_row(any, self, last_row(scout, run), last);
    cube_of(any.dims, self, first, last, low, high);
}

static void run_gaps(const scout *scout, const probe *from, part run, double *near, double *far) {
    const array *self = ((const array_scout *)scout)->array;
    const space *space = &self->base.ground->space;
    double low[ARRAY_DIMS], high[ARRAY_DIMS];
    run_box(scout, run, low, high);
    *near = gap_to_run(SHAPE_any(space), self, from->key, (size_t)run.first * PAGE_SLOTS, last_row(scout, run));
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

/* The bulk of the keys spans about 2^BULK_BITS cells, which leaves room around it for outliers. */
static znear_status fit_grid(array *self, int dims, const double *keys, size_t count) {
    enum { BULK_BITS = 44 };

    double high[ARRAY_DIMS], extent = 0;
    TRY(keys_bulk(keys, count, dims, self->origin, high));
    for (int axis = 0; axis < dims; axis++) extent = MAX(extent, high[axis] - self->origin[axis]);
    self->unit = ldexp(1, (extent > 0 ? MAX(ilogb(extent), -900) : 0) - BULK_BITS);
    self->scale = 1 / self->unit;
    dice dice = {hash_seed, count};
    for (int axis = 0; axis < dims; axis++)
        self->shift[axis] = floor((double)LAST_CELL / 3) + (double)dice_below(&dice, (size_t)4 << BULK_BITS);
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
    int dims = ground->space.dims;
    double *keys = cargo_keys(cargo, &ground->space);
    uint64_t *cells = znear_malloc(cargo->count * dims * sizeof *cells);
    uint32_t *order = znear_malloc(cargo->count * sizeof *order);
    znear_status status =
        keys != NULL && cells != NULL && order != NULL ? fit_grid(self, dims, keys, cargo->count) : FAIL_MEMORY();
    for (uint32_t i = 0; status == ZNEAR_OK && i < cargo->count; i++) {
        cell_of_key(dims, self, keys + (size_t)i * dims, 0, cells + (size_t)i * dims);
        order[i] = i;
    }
    znear_free(keys);
    if (status == ZNEAR_OK) qsort_r(order, cargo->count, sizeof *order, compare_rows, &(sorting){dims, cells, cargo});
    znear_free(cells);
    if (status == ZNEAR_OK) status = base_fill(base, cargo, order);
    znear_free(order);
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

const kind array_kind = {.name = "array", .max_dimension = ARRAY_DIMS, LAYERED(array_base)};
