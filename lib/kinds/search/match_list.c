#include "kinds/search/match_list.h"

#include "kinds/search/enumerator.h"
#include "kinds/search/range_scan.h"
#include "kinds/search/top_k.h"

match_list *match_list_new(size_t most) {
    match_list *made = znear_malloc(sizeof *made + most * sizeof(point_ref));
    if (made != NULL) made->count = 0;
    return made;
}

static int compare_refs(const void *a, const void *b) {
    uintptr_t x = (uintptr_t) * (const point_ref *)a, y = (uintptr_t) * (const point_ref *)b;
    return (x > y) - (x < y);
}

void match_list_filter(match_list *points, const filter *filter, bool may_repeat) {
    point_ref *refs = points->refs;
    if (may_repeat) qsort(refs, points->count, sizeof *refs, compare_refs); // NOLINT(bugprone-sizeof-expression)
    size_t kept = 0;
    for (size_t i = 0; i < points->count; i++)
        if ((kept == 0 || refs[i] != refs[kept - 1]) && filter_passes(filter, refs[i])) refs[kept++] = refs[i];
    points->count = kept;
}

/* So many points are measured between two looks at the caller's watch. */
enum { STEP = 256 };

static uint32_t work_of(const search *search, size_t points) {
    return 1 + (uint32_t)(points * (32 + (size_t)search->context->schema.width) / 256);
}

static znear_status measure_listed(search *search, const probe *from, top_k *top) {
    const match_list *points = search->listed;
    size_t first = 0;
    do {
        size_t some = MIN(points->count - first, STEP);
        top_k_measure(top, search, from, points->refs + first, some);
        if (search_should_stop(search, work_of(search, some))) return FAIL_STOPPED();
        first += some;
    } while (first < points->count);
    return ZNEAR_OK;
}

static znear_status match_list_nearest(search *search, const knn_batch *batch) {
    const index_context *context = search->context;
    hit *room = znear_malloc((size_t)batch->k * sizeof *room);
    znear_status status = room != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (size_t query = 0; query < batch->count && status == ZNEAR_OK; query++) {
        probe from;
        space_probe(&context->space, batch->points + query * context->space.width, &from);
        top_k top = top_k_begin(&context->schema, batch->limits, room, (size_t)batch->k);
        status = measure_listed(search, &from, &top);
        top_k_answer(&top, batch, query);
    }
    znear_free(room);
    return status;
}

typedef struct match_list_enumerator {
    enumerator enumerator;
    point_ref refs[];
} match_list_enumerator;

/* A part is the points not yet measured, which may be at any distance. */
static znear_status pool_some(enumerator *enumerator, part rest) {
    const match_list_enumerator *self = (match_list_enumerator *)enumerator;
    uint32_t some = MIN(rest.count, STEP);
    TRY(enumerator_pool_points(enumerator, self->refs + rest.first, some));
    enumerator->search->work_since_check += work_of(enumerator->search, some);
    if (some < rest.count)
        enumerator_push_unbounded(enumerator, (part){.first = rest.first + some, .count = rest.count - some});
    return ZNEAR_OK;
}

static znear_status match_list_open_nearest(search *search, const knn_limits *limits, const double *point,
                                            hit_cursor **out) {
    const match_list *points = search->listed;
    size_t bytes = points->count * sizeof(point_ref);
    match_list_enumerator *self = enumerator_new(sizeof *self + bytes, search, limits, pool_some);
    if (self == NULL) return FAIL_MEMORY();
    memcpy(self->refs, points->refs, bytes);
    znear_status status = enumerator_start(&self->enumerator, point);
    if (status == ZNEAR_OK) status = pool_some(&self->enumerator, (part){.count = (uint32_t)points->count});
    return enumerator_finish_open(&self->enumerator, status, out);
}

typedef struct match_list_scan {
    range_scan scan;
    size_t left;
    point_ref refs[];
} match_list_scan;

static znear_status advance(range_scan *scan, aggregate *aggregate) {
    (void)aggregate;
    match_list_scan *self = (match_list_scan *)scan;
    for (scan->slots = 0; scan->slots == 0 && self->left > 0;) {
        if (self->left % STEP == 0 && search_should_stop(scan->search, work_of(scan->search, STEP)))
            return FAIL_STOPPED();
        point_ref ref = self->refs[--self->left];
        scan->search->points_examined++;
        if ((region_takes(&scan->region, scan->space, ref_point(ref, scan->schema->width), 0, 1) & 1) == 0) continue;
        if (range_scan_skips(scan, 1)) continue;
        scan->skipping = scan->search->thinning;
        scan->page = ref_page(ref);
        scan->slots = 1U << ref_slot(ref);
    }
    return ZNEAR_OK;
}

static znear_status match_list_open_range(search *search, const region *region, hit_cursor **out) {
    const index_context *context = search->context;
    const match_list *points = search->listed;
    match_list_scan *self = range_scan_new(sizeof *self + points->count * sizeof(point_ref), search, &context->space,
                                           &context->schema, region, advance);
    if (self == NULL) return FAIL_MEMORY();
    self->left = points->count;
    memcpy(self->refs, points->refs, points->count * sizeof(point_ref));
    search->work_since_check += (uint32_t)(points->count / 8);
    *out = &self->scan.cursor;
    return ZNEAR_OK;
}

const kind_reader match_list_reader = {match_list_nearest, match_list_open_nearest, match_list_open_range};
