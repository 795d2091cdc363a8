#include "kinds/array/array.h"

#include "base/random.h"
#include "kernels/kernels.h"

ISA_TABLE(array_kernels, array_kernel_table);

/* ---- Streams and ranges, by the same cubes ---- */

typedef struct array_bounds {
    page_bounds bounds;
    const array *array;
} array_bounds;

static size_t last_row(const page_bounds *bounds, part run) {
    return MIN(((size_t)run.first + run.count) * PAGE_SLOTS, bounds->pages.rows) - 1;
}

static void run_box(const page_bounds *bounds, part run, double *low, double *high) {
    const array *self = ((const array_bounds *)bounds)->array;
    kernel_shape any = SHAPE_any(&self->base.context->space);
    uint64_t first[ARRAY_DIMS], last[ARRAY_DIMS];
    cell_of_row(any, self, (size_t)run.first * PAGE_SLOTS, first);
    cell_of_row(any, self, last_row(bounds, run), last);
    cube_of(any.dims, self, first, last, low, high);
}

static void run_gaps(const page_bounds *bounds, const probe *from, part run, double *near, double *far) {
    const array *self = ((const array_bounds *)bounds)->array;
    const space *space = &self->base.context->space;
    double low[ARRAY_DIMS], high[ARRAY_DIMS];
    run_box(bounds, run, low, high);
    *near = gap_to_run(SHAPE_any(space), self, from->key, (size_t)run.first * PAGE_SLOTS, last_row(bounds, run));
    *far = space_box_far_gap(space, from->key, low, high);
}

/* A deleted row may have lost the text of its id, so it cannot stand for the others. */
static point_ref run_least(const page_bounds *bounds, const tombstones *deleted, part run) {
    const array *self = ((const array_bounds *)bounds)->array;
    int width = self->base.context->schema.width;
    if (!rows_coincide(width, self, (size_t)run.first * PAGE_SLOTS, last_row(bounds, run))) return NULL;
    for (size_t number = run.first; number < (size_t)run.first + run.count; number++) {
        const page *page = page_array_at(&bounds->pages, number);
        slot_set live = low_bits(page_array_rows_in(&bounds->pages, number));
        if (deleted != NULL) live &= ~tombstones_in_page(deleted, page);
        if (live != 0) return ref_of(page, __builtin_ctz(live));
    }
    return NULL;
}

static array_bounds bounds_for(const search *search) {
    const array *self = (const array *)search->impl;
    return (array_bounds){{sizeof(array_bounds), self->base.pages, run_gaps, run_box, run_least}, self};
}

static znear_status array_open_nearest(search *search, const knn_limits *limits, const double *point,
                                       hit_cursor **out) {
    array_bounds bounds = bounds_for(search);
    return page_array_open_nearest(search, &bounds.bounds, limits, point, out);
}

static znear_status array_open_range(search *search, const region *region, hit_cursor **out) {
    array_bounds bounds = bounds_for(search);
    return page_array_open_range(search, &bounds.bounds, region, out);
}

/* ---- The k nearest ---- */

/* The kernel's search cannot pass over the runs outside a confine, and a stream can. */
static znear_status nearest_by_streams(search *search, const knn_batch *batch) {
    knn_limits exact = *batch->limits;
    exact.eps = 0;
    exact.most = (size_t)batch->k;
    for (size_t query = 0; query < batch->count; query++) {
        size_t first = query * batch->k, end = first;
        hit_cursor *nearest;
        TRY(array_open_nearest(search, &exact, batch->points + query * search->context->space.width, &nearest));
        znear_status status = nearest->next(nearest, first + batch->k, batch->columns, &end);
        nearest->free(nearest);
        TRY(status);
        batch->counts[query] = (uint32_t)(end - first);
    }
    return ZNEAR_OK;
}

static znear_status array_nearest(search *search, const knn_batch *batch) {
    if (UNLIKELY(search->filter.confine != NULL)) return nearest_by_streams(search, batch);
    return array_kernel_table[search->context->space.kernels->isa]->nearest(search, batch);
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
    rng rng = {count};
    for (int axis = 0; axis < dims; axis++)
        self->shift[axis] = floor((double)LAST_CELL / 3) + (double)rng_below(&rng, (size_t)4 << BULK_BITS);
    return ZNEAR_OK;
}

typedef struct sorting {
    int dims;
    const uint64_t *cells;
    const rebuild_input *input;
    const schema *schema;
} sorting;

static int compare_in_cell(const schema *schema, point_ref a, point_ref b) {
    int width = schema->width;
    int order = memcmp(ref_point(a, width), ref_point(b, width), width * sizeof(double));
    return order != 0 ? order : id_compare(schema, ref_id(a, width), ref_id(b, width));
}

/* Once the build is cancelled all are equal, which ends the sort soon. */
static int compare_rows(const void *left, const void *right, void *context) {
    const sorting *self = context;
    if (rebuild_input_is_cancelled(self->input)) return 0;
    const uint64_t *a = self->cells + (size_t)self->dims * *(const uint32_t *)left;
    const uint64_t *b = self->cells + (size_t)self->dims * *(const uint32_t *)right;
    int order = precedes(self->dims, b, a) - precedes(self->dims, a, b);
    const point_ref *refs = self->input->refs;
    return order != 0 ? order
                      : compare_in_cell(self->schema, refs[*(const uint32_t *)left], refs[*(const uint32_t *)right]);
}

static znear_status array_build(base *base, index_context *context, rebuild_input *input) {
    array *self = (array *)base;
    int dims = context->space.dims;
    double *keys = rebuild_input_keys(input, &context->space);
    uint64_t *cells = znear_malloc(input->count * dims * sizeof *cells);
    uint32_t *order = znear_malloc(input->count * sizeof *order);
    znear_status status =
        keys != NULL && cells != NULL && order != NULL ? fit_grid(self, dims, keys, input->count) : FAIL_MEMORY();
    for (uint32_t i = 0; status == ZNEAR_OK && i < input->count; i++) {
        cell_of_key(dims, self, keys + (size_t)i * dims, 0, cells + (size_t)i * dims);
        order[i] = i;
    }
    znear_free(keys);
    if (status == ZNEAR_OK)
        qsort_r(order, input->count, sizeof *order, compare_rows, &(sorting){dims, cells, input, &context->schema});
    znear_free(cells);
    if (status == ZNEAR_OK) status = base_fill(base, input, order);
    znear_free(order);
    return status;
}

static void array_explain(const base *base, znear_method *method) {
    EXPLAIN(method, "%zu points in a randomly shifted Morton order, which answers every query", base->count);
}

static const kind_reader array_reader = {array_nearest, array_open_nearest, array_open_range};

static const base_kind array_base = {.size = sizeof(array),
                                     .build = array_build,
                                     .reader = &array_reader,
                                     .recent = &morton_kind,
                                     .explain = array_explain};

const kind array_kind = {.name = "array", .max_dimension = ARRAY_DIMS, LAYERED(array_base)};
