/* Answers from the neighbours in each order, where the proof covers them, and otherwise from the whole list. */
#include "kinds/search/match_list.h"
#include "kinds/search/top_k.h"
#include "kinds/shifted/shifted.h"

/* What the rounding of shifted keys may add to the factor. */
static const double ROUNDING_SHARE = 0x1p-11;

/* Some order has the query and its neighbour in a cube whose side is under 2m times their distance. For k neighbours
 * the cube must hold a whole ball, which doubles that. */
static double gap_factor(const space *space, size_t k) {
    double p = space->metric == ZNEAR_MINKOWSKI ? space->p : space->norm == NORM_L2 ? 2 : 1;
    double diagonal = space->metric == ZNEAR_LINF ? 1 : pow(space->dims, 1 / p);
    return (k == 1 ? 2 : 4) * orders_for(space->dims) * diagonal;
}

static bool is_approximate(const knn_limits *limits, size_t k) {
    return !limits->exact && limits->eps == 0 && k > 0;
}

static guarantee shifted_guarantee(const index_context *context, const knn_limits *limits, size_t k) {
    if (!is_approximate(limits, k)) return guarantee_of_eps(limits->eps);
    double factor = gap_factor(&context->space, k) * (1 + ROUNDING_SHARE);
    znear_metric metric = context->space.metric;
    return (guarantee){ZNEAR_FACTOR, metric == ZNEAR_GEO      ? factor * M_PI_2
                                     : metric == ZNEAR_COSINE ? factor * factor
                                                              : factor};
}

typedef struct shifted_search {
    search *search;
    const shifted *index;
    probe from;
    double rounding; /* of a shifted key near the query */
    top_k top;
} shifted_search;

static const list_format *format_of(const shifted *self, int order) {
    return order == 0 ? &self->whole->list.format : &self->lists[order].format;
}

static bool is_held(const top_k *top, hit found) {
    int width = top->schema->width;
    for (size_t i = 0; i < top->count; i++)
        if (top->hits[i].distance == found.distance && *ref_id(top->hits[i].ref, width) == *ref_id(found.ref, width))
            return true;
    return false;
}

/* Passing over a leaf that cannot improve the answer changes nothing. */
static void offer_leaf(shifted_search *state, const list_format *format, const block *leaf, const position *at) {
    const space *space = &state->search->context->space;
    double gap = space_box_gap(space, at->key, block_low(leaf, format->dims), block_high(leaf, format->dims));
    state->search->blocks_examined++;
    if (gap > space_outer_gap(space, state->top.limit) + state->rounding * format->dims) return;
    double distances[PAGE_SLOTS];
    space->kernels->measure_rows(space, &state->from, page_point(leaf_page(leaf), 0, 0), leaf->count, distances);
    for (int slot = 0; slot < leaf->count; slot++) {
        hit found = {distances[slot], leaf_ref(leaf, slot)};
        if (found.distance <= state->top.limit && !is_held(&state->top, found)) top_k_insert(&state->top, found);
    }
    state->search->points_examined += leaf->count;
}

/* The query's own leaf, and leaves with k more points on each side, hold its k predecessors and successors. */
static void offer_neighbours(shifted_search *state, const double *point) {
    const shifted *self = state->index;
    position at[MAX_SHIFTS];
    path paths[MAX_SHIFTS];
    for (int order = 0; order < self->orders; order++) {
        const list_format *format = format_of(self, order);
        position_of(format, point, 0, &at[order]);
        list_seek(format, state->search->roots->root[root_of_order(order)], &at[order], &paths[order],
                  &(difference){0});
    }
    for (int order = 0; order < self->orders; order++)
        offer_leaf(state, format_of(self, order), paths[order].leaf, &at[order]);
    for (int order = 0; order < self->orders; order++) {
        const list_format *format = format_of(self, order);
        for (int step = -1; step <= 1; step += 2) {
            path walk = paths[order];
            for (size_t seen = 0; seen < state->top.k && path_step(format->dims, &walk, step); seen += walk.leaf->count)
                offer_leaf(state, format, walk.leaf, &at[order]);
        }
    }
}

/* Leads each hit back to its record, and returns whether there are k that all pass the filter. */
static bool resolve_hits(shifted_search *state, bool needs_records) {
    const list_format *format = format_of(state->index, 0);
    const filter *filter = &state->search->filter;
    int width = format->schema->width;
    bool pass = state->top.count == state->top.k;
    for (size_t i = 0; pass && i < state->top.count && (needs_records || !filter_is_empty(filter)); i++) {
        point_ref *ref = &state->top.hits[i].ref;
        *ref = list_find(format, state->search->roots->root[0], ref_point(*ref, width),
                         id_tie(format->schema, *ref_id(*ref, width)));
        pass = filter_passes(filter, *ref);
    }
    return pass;
}

/* The proof holds for distances well below the span, and well above the rounding. */
static bool is_proven(const shifted_search *state) {
    const space *space = &state->search->context->space;
    double factor = gap_factor(space, state->top.k), least = 4 * factor * state->rounding / ROUNDING_SHARE;
    bool proven = space_outer_gap(space, state->top.limit) * 4 * state->index->orders <= state->index->span;
    for (size_t i = 0; i < state->top.count; i++) {
        double distance = state->top.hits[i].distance;
        proven &= distance == 0 || space_inner_gap(space, distance) >= least;
    }
    return proven;
}

static znear_status answer(shifted_search *state, const knn_batch *batch, size_t query) {
    search *search = state->search;
    const space *space = &search->context->space;
    const double *point = batch->points + query * space->width;
    space_probe(space, point, &state->from);
    double magnitude = 0;
    for (int axis = 0; axis < space->dims; axis++) magnitude = MAX(magnitude, fabs(state->from.key[axis]));
    state->rounding = (magnitude + 2 * state->index->span) * 0x1p-51 + space->fuzz;
    offer_neighbours(state, point);

    bool approximate = batch->limits->eps == 0, full = resolve_hits(state, approximate && batch->columns->refs != NULL);
    if (full && approximate && is_proven(state)) {
        top_k_answer(&state->top, batch, query);
        return ZNEAR_OK;
    }
    /* The refinement is a search of order 0 that is capped at the distance of the last of these hits. */
    knn_limits seeded = *batch->limits;
    if (full) seeded.within = state->top.limit;
    search->exact_path += !full || approximate;
    knn_batch refined = *batch;
    refined.limits = &seeded;
    return nearest_for_part(&morton_reader, search, &refined, query, 1);
}

/* From here on the search is one of the whole list. */
static const shifted *select_whole(search *search) {
    const shifted *self = (const shifted *)search->impl;
    search->impl = (const index_impl *)self->whole;
    return self;
}

static znear_status answer_all(search *search, const shifted *self, const knn_batch *batch) {
    if (self->orders == 1 || batch->limits->exact) {
        search->exact_path += batch->count;
        return morton_reader.nearest(search, batch);
    }
    TRY(morton_list_matches(search));
    if (search->listed != NULL) return match_list_finish(search, match_list_reader.nearest(search, batch));
    hit room[SHORT_K];
    shifted_search state;
    state.search = search;
    state.index = self;
    for (size_t query = 0; query < batch->count; query++) {
        state.top = top_k_begin(&search->context->schema, batch->limits, room, (size_t)batch->k);
        TRY(answer(&state, batch, query));
        if (search_should_stop(search, 3 * self->orders)) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

static znear_status restore_impl(search *search, const shifted *self, znear_status status) {
    search->impl = (const index_impl *)self;
    return status;
}

static znear_status shifted_nearest(search *search, const knn_batch *batch) {
    const shifted *self = select_whole(search);
    return restore_impl(search, self, answer_all(search, self, batch));
}

static znear_status shifted_open_nearest(search *search, const knn_limits *limits, const double *point,
                                         hit_cursor **out) {
    const shifted *self = select_whole(search);
    search->exact_path++;
    return restore_impl(search, self, morton_reader.open_nearest(search, limits, point, out));
}

static znear_status shifted_open_range(search *search, const region *region, hit_cursor **out) {
    const shifted *self = select_whole(search);
    return restore_impl(search, self, morton_reader.open_range(search, region, out));
}

static znear_status shifted_within(search *search, const radius_batch *batch) {
    const shifted *self = select_whole(search);
    return restore_impl(search, self, morton_reader.within(search, batch));
}

static void shifted_explain(const index_impl *impl, znear_method *method) {
    const shifted *self = (const shifted *)impl;
    EXPLAIN(method,
            "%d shifted skip lists; the factor doubles for k > 1, and eps refines it. The exact path answers k > %d, "
            "streams, pages, ranges, and queries whose neighbours fail the filter",
            orders_for(self->context->space.dims), SHORT_K);
}

static const kind_reader shifted_reader = {shifted_nearest, shifted_open_nearest, shifted_open_range, shifted_within};

const kind shifted_kind = {.name = "shifted",
                           .max_dimension = MAX_SHIFTS - 1,
                           .writer = &shifted_writer,
                           .reader = &shifted_reader,
                           .guarantee = shifted_guarantee,
                           .explain = shifted_explain};
