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

static znear_status match_list_nearest(search *search, const knn_batch *batch) {
    const index_context *context = search->context;
    hit *room = znear_malloc((size_t)batch->k * sizeof *room);
    znear_status status = room != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (size_t query = 0; query < batch->count && status == ZNEAR_OK; query++) {
        probe from;
        space_probe(&context->space, batch->points + query * context->space.width, &from);
        top_k top = top_k_begin(&context->schema, batch->limits, room, (size_t)batch->k);
        top_k_measure(&top, search, &from, search->listed->refs, search->listed->count);
        top_k_answer(&top, batch, query);
        if (search_should_stop(search, 1 + (uint32_t)(search->listed->count / 8))) status = FAIL_STOPPED();
    }
    znear_free(room);
    return status;
}

static znear_status match_list_open_nearest(search *search, const knn_limits *limits, const double *point,
                                            hit_cursor **out) {
    enumerator *self = enumerator_new(sizeof *self, search, limits, NULL);
    if (self == NULL) return FAIL_MEMORY();
    znear_status status = enumerator_start(self, point);
    if (status == ZNEAR_OK) status = enumerator_pool_points(self, search->listed->refs, search->listed->count);
    return enumerator_finish_open(self, status, out);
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
        point_ref ref = self->refs[--self->left];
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
    self->left = 0;
    for (size_t i = 0; i < points->count; i++)
        if (region_takes(region, &context->space, ref_point(points->refs[i], context->schema.width), 0, 1) & 1)
            self->refs[self->left++] = points->refs[i];
    search->points_examined += points->count;
    search->work_since_check += (uint32_t)(points->count / 8);
    *out = &self->scan.cursor;
    return ZNEAR_OK;
}

const kind_reader match_list_reader = {match_list_nearest, match_list_open_nearest, match_list_open_range};
