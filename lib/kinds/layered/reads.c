/* Reading a layered kind: each layer is searched, and the answers are merged. A merge keeps the guarantee that both
 * have, since the true first i answers are some first answers of each. */
#include "kinds/layered/layered.h"
#include "kinds/search/collect.h"
#include "kinds/search/match_list.h"

enum { BASE, RECENT, LAYERS };

static const kind_reader *reader_of(const layered *self, int layer) {
    return layer == BASE ? self->base_kind->reader : self->base_kind->recent->reader;
}

static bool has_layer(const layered *self, const version_roots *roots, int layer) {
    return layer == BASE ? self->base != NULL : roots->recent > 0;
}

INLINE void select_layer(search *search, const layered *self, int layer) {
    const tombstones *deleted = &search->roots->deleted;
    search->impl = layer == BASE ? (const index_impl *)self->base : self->recent;
    search->filter.deleted = layer == BASE && deleted->blocks != NULL ? deleted : NULL;
}

/* ---- Postings ---- */

/* What a layer is asked, as far as that decides the cost of its own search. */
typedef struct request {
    const knn_limits *limits; /* NULL for a range or a radius */
    size_t k;                 /* 1 if it is not known */
    bool everywhere;          /* a range that reads columns and no coordinates */
} request;

static size_t most_to_list(const search *search, const layered *self, int layer, request asked) {
    static const knn_limits exact = {.exact = true};
    size_t rows = layer == BASE ? self->base->count : search->roots->recent;
    size_t few = few_postings(rows, asked.k);
    if (asked.everywhere) return MAX(few, rows / PAGE_SLOTS); /* A posting costs about as much as a page's test. */
    if (self->base_kind->listing_limit == NULL) return few;
    const knn_limits *limits = layer == BASE && asked.limits != NULL ? asked.limits : &exact;
    return MAX(few, self->base_kind->listing_limit(&search->context->schema, rows, limits, asked.k));
}

static znear_status list_matches(search *search, const layered *self, int layer, request asked) {
    size_t most = most_to_list(search, self, layer, asked);
    if (layer == BASE)
        return postings_list_rows(&self->postings, search->roots->root + BASE_POSTINGS_ROOT, &self->base->pages, most,
                                  search);
    const kind_reader *recent = reader_of(self, RECENT);
    return recent->list_matches != NULL ? recent->list_matches(search, most) : ZNEAR_OK;
}

/* Makes the search one of a layer, and sets *reader to the layer's own or, if postings name few enough points, to that
 * of their list. Pass the outcome through leave_layer(). */
INLINE znear_status enter_layer(search *search, const layered *self, int layer, request asked,
                                const kind_reader **reader) {
    select_layer(search, self, layer);
    if (search->filter.count > 0 && self->postings.count > 0) TRY(list_matches(search, self, layer, asked));
    *reader = search->listed != NULL ? &match_list_reader : reader_of(self, layer);
    return ZNEAR_OK;
}

INLINE znear_status leave_layer(search *search, znear_status status) {
    return UNLIKELY(search->listed != NULL) ? match_list_finish(search, status) : status;
}

/* ---- Merging ---- */

static bool comes_before(const schema *schema, const hit_columns *a, size_t i, const hit_columns *b, size_t j) {
    return answer_compare(schema, a->distances[i], &a->ids[i], b->distances[j], &b->ids[j]) < 0;
}

static void copy_hit(const hit_columns *to, size_t at, const hit_columns *from, size_t i) {
    to->distances[at] = from->distances[i];
    to->ids[at] = from->ids[i];
    if (to->refs != NULL) to->refs[at] = from->refs[i];
}

/* ---- The k nearest ---- */

/* Merges from the far end, so that the answer can stay where it is. */
static void merge_into(const schema *schema, const knn_batch *batch, size_t query, const hit_columns *more,
                       size_t count) {
    const hit_columns *answer = batch->columns;
    size_t k = (size_t)batch->k, first = query * k, kept = batch->counts[query];
    batch->counts[query] = (uint32_t)MIN(kept + count, k);
    while (count > 0) {
        size_t at = kept + count - 1;
        bool keeps = kept > 0 && comes_before(schema, more, count - 1, answer, first + kept - 1);
        size_t from = keeps ? first + --kept : --count;
        if (at < k) copy_hit(answer, first + at, keeps ? answer : more, from);
    }
}

static znear_status nearest_in_layer(search *search, const layered *self, int layer, const knn_batch *batch) {
    const kind_reader *reader;
    TRY(enter_layer(search, self, layer, (request){batch->limits, (size_t)batch->k}, &reader));
    return leave_layer(search, reader->nearest(search, batch));
}

enum { MOST_IN_GROUP = 512 };

/* How many queries the recent points are asked at once. Only a scan of vectors gains from more than one. */
static size_t recent_group(const search *search, const knn_batch *batch) {
    enum { MOST_HITS = 1 << 16 };

    size_t most = search->context->space.is_vectors ? MIN(MOST_HITS / (size_t)batch->k, MOST_IN_GROUP) : 1;
    return MAX(MIN(batch->count, most), 1);
}

/* The base's last answer caps the search of the recent points, which is then short. `room` has k hits for each query of
 * a group. */
static znear_status add_recent(search *search, const kind_reader *reader, const knn_batch *batch, size_t group,
                               const hit_columns *room) {
    knn_limits capped = *batch->limits;
    size_t k = (size_t)batch->k;
    double caps[MOST_IN_GROUP];
    uint32_t counts[MOST_IN_GROUP];
    for (size_t first = 0; first < batch->count; first += group) {
        size_t count = MIN(batch->count - first, group);
        capped.within = -INFINITY;
        for (size_t i = 0, query = first; i < count; i++, query++) {
            caps[i] = batch->counts[query] == k ? batch->columns->distances[query * k + k - 1] : batch->limits->within;
            capped.within = MAX(capped.within, caps[i]);
        }
        const double *points = batch->points + first * search->context->space.width;
        TRY(reader->nearest(search, &(knn_batch){&capped, batch->k, points, count, room, counts, caps}));
        for (size_t i = 0; i < count; i++) {
            hit_columns more = {room->distances + i * k, room->ids + i * k, room->refs + i * k};
            merge_into(&search->context->schema, batch, first + i, &more, counts[i]);
        }
    }
    return ZNEAR_OK;
}

static znear_status nearest_in_both(search *search, const layered *self, const knn_batch *batch) {
    TRY(nearest_in_layer(search, self, BASE, batch));
    if (!has_layer(self, search->roots, RECENT)) return ZNEAR_OK;
    size_t k = (size_t)batch->k, group = recent_group(search, batch), hits = group * k;
    double *memory = znear_malloc(hits * (sizeof(double) + sizeof(cell) + sizeof(point_ref)));
    if (memory == NULL) return FAIL_MEMORY();
    hit_columns room = {memory, (cell *)(memory + hits), (point_ref *)(memory + 2 * hits)};
    const kind_reader *reader;
    znear_status status = enter_layer(search, self, RECENT, (request){batch->limits, k}, &reader);
    if (status == ZNEAR_OK) status = leave_layer(search, add_recent(search, reader, batch, group, &room));
    znear_free(memory);
    return status;
}

static znear_status layered_nearest(search *search, const knn_batch *batch) {
    const layered *self = (const layered *)search->impl;
    znear_status status;
    if (self->base != NULL) {
        status = nearest_in_both(search, self, batch);
    } else {
        search->exact_path += batch->count;
        status = nearest_in_layer(search, self, RECENT, batch);
    }
    search->impl = (const index_impl *)self;
    search->filter.deleted = NULL;
    return status;
}

/* ---- Radius searches ---- */

static znear_status within_layer(search *search, const layered *self, int layer, const radius_batch *batch) {
    const kind_reader *reader;
    TRY(enter_layer(search, self, layer, (request){.k = 1}, &reader));
    return leave_layer(search, search_within(reader, search, batch));
}

static znear_status within_both(search *search, const layered *self, const radius_batch *batch) {
    hit_list *found = batch->found;
    for (size_t query = 0; query < batch->count; query++) {
        radius_batch one = radius_batch_part(batch, &search->context->space, query);
        size_t first = found->count;
        TRY(within_layer(search, self, BASE, &one));
        TRY(within_layer(search, self, RECENT, &one));
        bool needs_sorting = *one.counts > 0 && batch->ids == NULL;
        *one.counts = (uint32_t)(found->count - first);
        if (needs_sorting) TRY(hit_list_sort(found, &search->context->schema, first, *one.counts));
    }
    return ZNEAR_OK;
}

static znear_status layered_within(search *search, const radius_batch *batch) {
    const layered *self = (const layered *)search->impl;
    znear_status status = self->base != NULL && has_layer(self, search->roots, RECENT)
                              ? within_both(search, self, batch)
                              : within_layer(search, self, self->base != NULL ? BASE : RECENT, batch);
    search->impl = (const index_impl *)self;
    search->filter.deleted = NULL;
    return status;
}

/* ---- Cursors ---- */

enum { LOOKAHEAD = 256 };

typedef struct side {
    search search;
    hit_cursor *cursor; /* NULL once it has ended */
    size_t count, given;
    double distances[LOOKAHEAD];
    cell ids[LOOKAHEAD];
    point_ref refs[LOOKAHEAD];
} side;

typedef struct pair {
    hit_cursor cursor;
    search *search;
    side sides[LAYERS];
} pair;

static hit_columns columns_of(side *side) {
    return (hit_columns){side->distances, side->ids, side->refs};
}

static void pass_on_counts(pair *self, side *side) {
    self->search->blocks_examined += side->search.blocks_examined;
    self->search->points_examined += side->search.points_examined;
    side->search.blocks_examined = side->search.points_examined = 0;
}

static znear_status draw(pair *self, side *side, size_t most, const hit_columns *columns, size_t *count) {
    if (side->cursor == NULL) return ZNEAR_OK;
    znear_status status = side->cursor->next(side->cursor, most, columns, count);
    pass_on_counts(self, side);
    if (status == ZNEAR_OK && *count < most) {
        side->cursor->free(side->cursor);
        side->cursor = NULL;
    }
    return status;
}

static znear_status next_in_turn(hit_cursor *cursor, size_t most, const hit_columns *columns, size_t *count) {
    pair *self = (pair *)cursor;
    for (int layer = 0; layer < LAYERS; layer++) TRY(draw(self, &self->sides[layer], most, columns, count));
    return ZNEAR_OK;
}

static bool has_head(const side *side) {
    return side->given < side->count;
}

static znear_status refill(pair *self, side *side, size_t wanted) {
    if (has_head(side)) return ZNEAR_OK;
    hit_columns columns = columns_of(side);
    side->count = side->given = 0;
    return draw(self, side, MIN(wanted, LOOKAHEAD), &columns, &side->count);
}

static znear_status next_merged(hit_cursor *cursor, size_t most, const hit_columns *columns, size_t *count) {
    pair *self = (pair *)cursor;
    side *a = &self->sides[BASE], *b = &self->sides[RECENT];
    hit_columns from_a = columns_of(a), from_b = columns_of(b);
    while (*count < most) {
        if (!has_head(a) && !has_head(b) && (a->cursor == NULL || b->cursor == NULL))
            return next_in_turn(cursor, most, columns, count);
        TRY(refill(self, a, most - *count));
        TRY(refill(self, b, most - *count));
        if (has_head(a) &&
            (!has_head(b) || comes_before(&self->search->context->schema, &from_a, a->given, &from_b, b->given)))
            copy_hit(columns, (*count)++, &from_a, a->given++);
        else if (has_head(b))
            copy_hit(columns, (*count)++, &from_b, b->given++);
    }
    return ZNEAR_OK;
}

static znear_status pair_aggregate(hit_cursor *cursor, aggregate *aggregate) {
    pair *self = (pair *)cursor;
    for (side *side = self->sides; side != self->sides + LAYERS; side++) {
        if (side->cursor != NULL) TRY(side->cursor->aggregate(side->cursor, aggregate));
        pass_on_counts(self, side);
    }
    return ZNEAR_OK;
}

static size_t pair_bytes(const hit_cursor *cursor) {
    const pair *self = (const pair *)cursor;
    size_t bytes = sizeof *self;
    for (const side *side = self->sides; side != self->sides + LAYERS; side++)
        bytes += side->cursor != NULL ? side->cursor->bytes(side->cursor) : 0;
    return bytes;
}

static void pair_free(hit_cursor *cursor) {
    pair *self = (pair *)cursor;
    for (side *side = self->sides; side != self->sides + LAYERS; side++)
        if (side->cursor != NULL) side->cursor->free(side->cursor);
    znear_free(self);
}

static znear_status open_side(side *side, const layered *layers, int layer, const region *region,
                              const knn_limits *limits, const double *point) {
    search *search = &side->search;
    request asked = {limits, limits != NULL ? MAX(limits->most, 1) : 1,
                     region != NULL && region->shape == ZNEAR_EVERYWHERE};
    const kind_reader *reader;
    TRY(enter_layer(search, layers, layer, asked, &reader));
    return leave_layer(search, region != NULL ? reader->open_range(search, region, &side->cursor)
                                              : reader->open_nearest(search, limits, point, &side->cursor));
}

/* Opens a range, or if `region` is NULL the nearest to `point`. */
static znear_status open_pair(search *search, const region *region, const knn_limits *limits, const double *point,
                              hit_cursor **out) {
    const layered *layers = (const layered *)search->impl;
    pair *self = znear_malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    self->cursor = (hit_cursor){region != NULL ? next_in_turn : next_merged, pair_aggregate, pair_bytes, pair_free};
    self->search = search;
    znear_status status = ZNEAR_OK;
    for (int layer = 0; layer < LAYERS; layer++) {
        side *side = &self->sides[layer];
        side->search = *search;
        side->search.blocks_examined = side->search.points_examined = side->count = side->given = 0;
        side->cursor = NULL;
        if (status != ZNEAR_OK || !has_layer(layers, search->roots, layer)) continue;
        status = open_side(side, layers, layer, region, limits, point);
        search->exact_path = side->search.exact_path;
    }
    if (region == NULL && layers->base == NULL) search->exact_path++;
    if (status == ZNEAR_OK)
        *out = &self->cursor;
    else
        pair_free(&self->cursor);
    return status;
}

static znear_status layered_open_nearest(search *search, const knn_limits *limits, const double *point,
                                         hit_cursor **out) {
    return open_pair(search, NULL, limits, point, out);
}

static znear_status layered_open_range(search *search, const region *region, hit_cursor **out) {
    return open_pair(search, region, NULL, NULL, out);
}

const kind_reader layered_reader = {layered_nearest, layered_open_nearest, layered_open_range, layered_within};

void layered_explain(const index_impl *impl, znear_method *method) {
    const layered *self = (const layered *)impl;
    if (self->base != NULL)
        self->base_kind->explain(self->base, method);
    else
        EXPLAIN(method, "nothing is built yet, so the exact path answers every query");
}
