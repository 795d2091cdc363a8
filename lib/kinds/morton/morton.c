/* The `morton` kind: a skip list of the points, a table of their ids, and postings for indexed fields. */
#include "kinds/morton/morton.h"

#include "kinds/morton/list/bare_insert.h"
#include "kinds/morton/list/bulk_load.h"
#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/node.h"
#include "kinds/morton/list/prefetch.h"
#include "kinds/morton/search/kernels.h"
#include "kinds/search/collect.h"
#include "kinds/search/match_list.h"

static morton *as_morton(const index_impl *impl) {
    return (morton *)impl;
}

static void morton_destroy(index_impl *impl) {
    morton *self = as_morton(impl);
    list_destroy(&self->list);
    postings_destroy(&self->postings);
    znear_free(self->ids.buckets);
    znear_free(self);
}

static znear_status morton_create(index_context *context, index_impl **out) {
    morton *self = znear_calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    self->context = context;
    znear_status status = id_table_replace(&self->ids, 0);
    if (status == ZNEAR_OK)
        status = list_init(&self->list, &context->space, &context->schema, &context->arena, &self->ids);
    if (status == ZNEAR_OK) status = postings_init(&self->postings, context, POSTINGS_TO_LIST);
    if (status == ZNEAR_OK)
        *out = (index_impl *)self;
    else
        morton_destroy((index_impl *)self);
    return status;
}

static size_t morton_bytes(const index_impl *impl) {
    const morton *self = as_morton(impl);
    return sizeof *self + id_table_bytes(&self->ids) + list_bytes(&self->list) + postings_bytes(&self->postings);
}

static znear_status morton_check(const index_impl *impl) {
    morton *self = as_morton(impl);
    size_t count;
    TRY(list_check(&self->list, &count));
    return postings_check(&self->postings, &self->list);
}

/* ---- Writes ---- */

static znear_status morton_expect(index_impl *impl, size_t more_points) {
    return id_map_reserve(&as_morton(impl)->list, more_points);
}

static size_t morton_spare_ids(const index_impl *impl) {
    return id_table_spare(&as_morton(impl)->ids);
}

static size_t morton_row_bytes(const index_impl *impl, int field_count) {
    const morton *self = as_morton(impl);
    return list_row_bytes(&self->list, field_count) + postings_row_bytes(&self->postings);
}

static znear_status morton_reserve(index_impl *impl, arena_cost cost) {
    morton *self = as_morton(impl);
    if (UNLIKELY(id_table_spare(&self->ids) == 0)) TRY(id_map_reserve(&self->list, 1));
    TRY(list_reserve(&self->list, self->context->field_count, &cost));
    TRY(postings_reserve(&self->postings, &cost));
    return cow_reserve(self->list.arena, cost);
}

static void morton_prefetch(index_impl *impl, pending_row *rows, int count) {
    list_prefetch(&as_morton(impl)->list, rows, count);
}

static void morton_prefetch_ids(const index_impl *impl, const id_key *ids, int count) {
    id_map_prefetch_ids(&as_morton(impl)->list, ids, count);
}

static point_ref morton_find(const index_impl *impl, const id_key *id) {
    return id_map_find(&as_morton(impl)->list, id);
}

static void morton_put(index_impl *impl, point_ref replaced, const record *record) {
    morton *self = as_morton(impl);
    const list_format *format = &self->list.format;
    const pending_row *pending = record->pending;
    int width = format->schema->width;
    self->list.inserting = replaced == NULL;
    if (UNLIKELY(self->postings.count > 0)) postings_update(&self->postings, replaced, record);
    if (replaced != NULL && same_words(ref_point(replaced, width), record->point, width))
        return list_change(&self->list, replaced, record, NULL, 0);

    position own;
    bool prefetched = pending != NULL && pending->has_position;
    if (!prefetched) position_of(format, record->point, id_tie(format->schema, record->id), &own);
    const position *at = prefetched ? &pending->position : &own;
    uint32_t likely_leaf = prefetched ? pending->leaf : 0;
    if (replaced != NULL)
        list_change(&self->list, replaced, record, at, likely_leaf);
    else
        list_insert(&self->list, record, at, likely_leaf);
}

/* While puts are moves, looking their ids up here would only repeat the work. */
static znear_status morton_insert(index_impl *impl, const bare_rows *rows, uint64_t *inserted) {
    morton *self = as_morton(impl);
    if (!self->list.inserting || self->postings.count > 0 || self->list.root->expiring) return ZNEAR_OK;
    return list_insert_bare(&self->list, self->context->field_count, rows, inserted);
}

static znear_status put_left_over(index_impl *impl, bulk_input *input, const uint32_t *rows, size_t count) {
    for (size_t i = 0; i < count; i++) {
        record record;
        TRY(input->read(input, rows[i], &record));
        TRY(morton_reserve(impl, (arena_cost){0}));
        morton_put(impl, NULL, &record);
    }
    return ZNEAR_OK;
}

static znear_status morton_fill(index_impl *impl, bulk_input *input, bool *taken) {
    morton *self = as_morton(impl);
    *taken = self->list.format.dims <= BULK_DIMS;
    if (!*taken) return ZNEAR_OK;
    buffer rows = {0};
    size_t count;
    znear_status status = list_fill(&self->list, self->context, input, &rows, &count);
    if (status == ZNEAR_OK) status = postings_fill(&self->postings, self->context, &self->list);
    if (status == ZNEAR_OK) status = put_left_over(impl, input, rows.data, count);
    znear_free(rows.data);
    return status;
}

static void morton_remove(index_impl *impl, point_ref point) {
    morton *self = as_morton(impl);
    if (UNLIKELY(self->postings.count > 0)) postings_update(&self->postings, point, NULL);
    list_remove(&self->list, point);
}

static point_ref morton_find_expired(index_impl *impl, int64_t now) {
    return list_find_expired(&as_morton(impl)->list, now);
}

static znear_status morton_tidy(index_impl *impl, size_t most, size_t *done) {
    morton *self = as_morton(impl);
    TRY(list_tidy(&self->list, self->context->field_count, most, done));
    return postings_tidy(&self->postings, most, done);
}

static void morton_freeze(const index_impl *impl, version_roots *out) {
    const morton *self = as_morton(impl);
    out->root[0] = self->list.root;
    out->id_buckets = self->ids.bucket_count;
    postings_freeze(&self->postings, out->root + 1);
}

static void morton_revert(index_impl *impl, const version_roots *roots) {
    morton *self = as_morton(impl);
    id_table_reset(&self->ids, roots->id_buckets);
    list_revert(&self->list, roots->root[0]);
    postings_revert(&self->postings, roots->root + 1);
}

static cell morton_soonest(const index_impl *impl, const version_roots *roots) {
    return block_expiry(&as_morton(impl)->list.format, roots->root[0]).low;
}

/* ---- Reads ---- */

INLINE block_tree block_tree_of(const search *search) {
    return (block_tree){&as_morton(search->impl)->list.format, search->roots->root[0]};
}

INLINE znear_status try_postings(search *search) {
    const morton *self = as_morton(search->impl);
    if (search->filter.count == 0 || self->postings.count == 0) return ZNEAR_OK;
    block_tree main = block_tree_of(search);
    return postings_list_matches(&self->postings, search->roots->root + 1, &main, search);
}

znear_status morton_list_matches(search *search) {
    return try_postings(search);
}

static znear_status morton_nearest(search *search, const knn_batch *batch) {
    TRY(try_postings(search));
    if (UNLIKELY(search->listed != NULL)) return match_list_finish(search, match_list_reader.nearest(search, batch));
    block_tree blocks = block_tree_of(search);
    return block_tree_nearest(search, &blocks, batch);
}

static bool morton_nearest_single(knn_single *single, const index_impl *impl, const version_roots *roots) {
    const list_format *format = &as_morton(impl)->list.format;
    return format->kernels->nearest_single(single, format, roots->root[0]);
}

static znear_status morton_open_nearest(search *search, const knn_limits *limits, const double *point,
                                        hit_cursor **out) {
    TRY(try_postings(search));
    if (search->listed != NULL)
        return match_list_finish(search, match_list_reader.open_nearest(search, limits, point, out));
    block_tree blocks = block_tree_of(search);
    return block_tree_open_nearest(search, &blocks, limits, point, out);
}

static znear_status morton_open_range(search *search, const region *region, hit_cursor **out) {
    TRY(try_postings(search));
    if (search->listed != NULL) return match_list_finish(search, match_list_reader.open_range(search, region, out));
    block_tree blocks = block_tree_of(search);
    return block_tree_open_range(search, &blocks, region, out);
}

static znear_status morton_within(search *search, const radius_batch *batch) {
    TRY(try_postings(search));
    if (search->listed != NULL) return match_list_finish(search, search_within(&match_list_reader, search, batch));
    block_tree blocks = block_tree_of(search);
    return block_tree_within(search, &blocks, batch);
}

static bool morton_takes_filters(const search *search) {
    return !postings_could_serve(&as_morton(search->impl)->postings, &search->filter);
}

static void morton_explain(const index_impl *impl, znear_method *method) {
    (void)impl;
    EXPLAIN(method, "a skip list in Morton order, which answers every query");
}

const kind_writer morton_writer = {
    .create = morton_create,
    .destroy = morton_destroy,
    .bytes = morton_bytes,
    .check = morton_check,
    .fill = morton_fill,
    .expect = morton_expect,
    .spare_ids = morton_spare_ids,
    .row_bytes = morton_row_bytes,
    .reserve = morton_reserve,
    .prefetch = morton_prefetch,
    .prefetch_ids = morton_prefetch_ids,
    .find = morton_find,
    .put = morton_put,
    .remove = morton_remove,
    .insert = morton_insert,
    .find_expired = morton_find_expired,
    .tidy = morton_tidy,
    .freeze = morton_freeze,
    .revert = morton_revert,
    .soonest = morton_soonest,
};

const kind_reader morton_reader = {
    .nearest = morton_nearest,
    .open_nearest = morton_open_nearest,
    .open_range = morton_open_range,
    .within = morton_within,
    .takes_filters = morton_takes_filters,
    .nearest_single = morton_nearest_single,
};

const kind morton_kind = {.name = "morton",
                          .max_dimension = 16,
                          .writer = &morton_writer,
                          .reader = &morton_reader,
                          .explain = morton_explain};
