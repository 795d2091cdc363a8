/* Answers from the neighbours in each order, where the proof covers them, and otherwise from the whole list. */
#include "kinds/search/best.h"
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

static bool is_rough(const reach *reach, size_t k) {
    return !reach->exact && reach->eps == 0 && k > 0;
}

static promise shifted_promise(const ground *ground, const reach *reach, size_t k) {
    if (!is_rough(reach, k)) return promise_of_eps(reach->eps);
    double factor = gap_factor(&ground->space, k) * (1 + ROUNDING_SHARE);
    znear_metric metric = ground->space.metric;
    return (promise){ZNEAR_FACTOR, metric == ZNEAR_GEO      ? factor * M_PI_2
                                   : metric == ZNEAR_COSINE ? factor * factor
                                                            : factor};
}

typedef struct hunt {
    search *search;
    const shifted *index;
    probe from;
    double rounding; /* of a shifted key near the query */
    best best;
} hunt;

static const list_format *format_of(const shifted *self, int order) {
    return order == 0 ? &self->whole->list.format : &self->lists[order].format;
}

static bool is_held(const best *best, hit found) {
    int width = best->schema->width;
    for (size_t i = 0; i < best->count; i++)
        if (best->hits[i].distance == found.distance && *ref_id(best->hits[i].ref, width) == *ref_id(found.ref, width))
            return true;
    return false;
}

/* Passing over a leaf that cannot improve the answer changes nothing. */
static void offer_leaf(hunt *hunt, const list_format *format, const block *leaf, const position *at) {
    const space *space = &hunt->search->ground->space;
    double gap = space_box_gap(space, at->key, block_low(leaf, format->dims), block_high(leaf, format->dims));
    hunt->search->blocks_examined++;
    if (gap > space_outer_gap(space, hunt->best.limit) + hunt->rounding * format->dims) return;
    double distances[PAGE_SLOTS];
    space->kernels->measure_rows(space, &hunt->from, page_point(leaf_page(leaf), 0, 0), leaf->count, distances);
    for (int slot = 0; slot < leaf->count; slot++) {
        hit found = {distances[slot], leaf_ref(leaf, slot)};
        if (found.distance <= hunt->best.limit && !is_held(&hunt->best, found)) best_insert(&hunt->best, found);
    }
    hunt->search->points_examined += leaf->count;
}

/* The query's own leaf, and leaves with k more points on each side, hold its k predecessors and successors. */
static void offer_neighbours(hunt *hunt, const double *point) {
    const shifted *self = hunt->index;
    position at[MAX_SHIFTS];
    path paths[MAX_SHIFTS];
    for (int order = 0; order < self->orders; order++) {
        const list_format *format = format_of(self, order);
        position_of(format, point, 0, &at[order]);
        list_seek(format, hunt->search->roots->root[root_of_order(order)], &at[order], &paths[order], &(difference){0});
    }
    for (int order = 0; order < self->orders; order++)
        offer_leaf(hunt, format_of(self, order), paths[order].leaf, &at[order]);
    for (int order = 0; order < self->orders; order++) {
        const list_format *format = format_of(self, order);
        for (int step = -1; step <= 1; step += 2) {
            path walk = paths[order];
            for (size_t seen = 0; seen < hunt->best.k && path_step(format->dims, &walk, step); seen += walk.leaf->count)
                offer_leaf(hunt, format, walk.leaf, &at[order]);
        }
    }
}

/* Leads each hit back to its record, and returns whether there are k that all pass the filter. */
static bool resolve_hits(hunt *hunt, bool needs_records) {
    const list_format *format = format_of(hunt->index, 0);
    const filter *filter = &hunt->search->filter;
    int width = format->schema->width;
    bool pass = hunt->best.count == hunt->best.k;
    for (size_t i = 0; pass && i < hunt->best.count && (needs_records || !filter_is_empty(filter)); i++) {
        point_ref *ref = &hunt->best.hits[i].ref;
        *ref = list_find(format, hunt->search->roots->root[0], ref_point(*ref, width),
                         id_tie(format->schema, *ref_id(*ref, width)));
        pass = filter_passes(filter, *ref);
    }
    return pass;
}

/* The proof holds for distances well below the span, and well above the rounding. */
static bool is_proven(const hunt *hunt) {
    const space *space = &hunt->search->ground->space;
    double factor = gap_factor(space, hunt->best.k), least = 4 * factor * hunt->rounding / ROUNDING_SHARE;
    bool proven = space_outer_gap(space, hunt->best.limit) * 4 * hunt->index->orders <= hunt->index->span;
    for (size_t i = 0; i < hunt->best.count; i++) {
        double distance = hunt->best.hits[i].distance;
        proven &= distance == 0 || space_inner_gap(space, distance) >= least;
    }
    return proven;
}

static znear_status answer(hunt *hunt, const asking *asked, size_t query) {
    search *search = hunt->search;
    const space *space = &search->ground->space;
    const double *point = asked->points + query * space->width;
    space_probe(space, point, &hunt->from);
    double magnitude = 0;
    for (int axis = 0; axis < space->dims; axis++) magnitude = MAX(magnitude, fabs(hunt->from.key[axis]));
    hunt->rounding = (magnitude + 2 * hunt->index->span) * 0x1p-51 + space->fuzz;
    offer_neighbours(hunt, point);

    bool rough = asked->reach->eps == 0, full = resolve_hits(hunt, rough && asked->columns->refs != NULL);
    if (full && rough && is_proven(hunt)) {
        best_answer(&hunt->best, asked, query);
        return ZNEAR_OK;
    }
    /* The refinement is a search of order 0 that starts with the reach of these hits. */
    reach seeded = *asked->reach;
    if (full) seeded.within = hunt->best.limit;
    search->exact_path += !full || rough;
    asking refined = *asked;
    refined.reach = &seeded;
    return ask_some(&morton_reader, search, &refined, query, 1);
}

/* From here on the search is one of the whole list. */
static const shifted *turn_to_whole(search *search) {
    const shifted *self = (const shifted *)search->structure;
    search->structure = (const structure *)self->whole;
    return self;
}

static znear_status answer_all(search *search, const shifted *self, const asking *asked) {
    if (self->orders == 1 || asked->reach->exact) {
        search->exact_path += asked->count;
        return morton_reader.nearest(search, asked);
    }
    hit room[SHORT_K];
    hunt hunt;
    hunt.search = search;
    hunt.index = self;
    for (size_t query = 0; query < asked->count; query++) {
        hunt.best = best_begin(&search->ground->schema, asked->reach, room, (size_t)asked->k);
        TRY(answer(&hunt, asked, query));
        if (search_should_stop(search, 3 * self->orders)) return FAIL_STOPPED();
    }
    return ZNEAR_OK;
}

static znear_status turn_back(search *search, const shifted *self, znear_status status) {
    search->structure = (const structure *)self;
    return status;
}

static znear_status shifted_nearest(search *search, const asking *asked) {
    const shifted *self = turn_to_whole(search);
    return turn_back(search, self, answer_all(search, self, asked));
}

static znear_status shifted_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    const shifted *self = turn_to_whole(search);
    search->exact_path++;
    return turn_back(search, self, morton_reader.open_nearest(search, reach, point, out));
}

static znear_status shifted_open_range(search *search, const region *region, cursor **out) {
    const shifted *self = turn_to_whole(search);
    return turn_back(search, self, morton_reader.open_range(search, region, out));
}

static void shifted_explain(const structure *structure, znear_method *method) {
    const shifted *self = (const shifted *)structure;
    EXPLAIN(method,
            "%d shifted skip lists; the factor doubles for k > 1, and eps refines it. The exact path answers k > %d, "
            "streams, pages, ranges, and queries whose neighbours fail the filter",
            orders_for(self->ground->space.dims), SHORT_K);
}

static const reader shifted_reader = {shifted_nearest, shifted_open_nearest, shifted_open_range};

const kind shifted_kind = {.name = "shifted",
                           .max_dimension = MAX_SHIFTS - 1,
                           .writer = &shifted_writer,
                           .reader = &shifted_reader,
                           .promise = shifted_promise,
                           .explain = shifted_explain};
