/* The recent points of a vector kind: full pages in a radix array, in no order, each behind its codes once there is a
 * codebook. It is only ever searched exactly. */
#include "kinds/vectors/delta_store.h"

#include "kinds/morton/postings.h"
#include "kinds/vectors/batch_scan.h"
#include "kinds/vectors/training.h"
#include "records/column_draft.h"
#include "records/id_table.h"

typedef struct delta_store {
    index_context *context;
    const training *training; /* that the codebook is from */
    codebook book;
    size_t page_offset; /* in an item */
    cow_radix_array *items;
    id_table ids;      /* a place is a row */
    postings postings; /* their roots follow that of the items */
} delta_store;

/* The head of an item. After it come the codes, and then the page, whose columns lie apart. */
typedef struct delta_page {
    object object;
    size_t first_row;
} ALIGNED delta_page;

static delta_store *as_delta_store(const index_impl *impl) {
    return (delta_store *)impl;
}

static page_array page_array_of(const delta_store *self, const cow_radix_array *items, size_t rows) {
    return (page_array){.rows = rows, .stride = self->page_offset, .radix_array = items};
}

static point_ref ref_at(const delta_store *self, size_t row) {
    page_array pages = page_array_of(self, self->items, self->ids.count);
    return page_array_ref(&pages, row);
}

static delta_page *item_of(const delta_store *self, point_ref point) {
    return (delta_page *)((char *)ref_page(point) - self->page_offset);
}

static size_t item_bytes(const delta_store *self) {
    return self->page_offset + PAGE_SLOTS * row_bytes(self->context->schema.width);
}

static uint64_t hash_at(const delta_store *self, point_ref point) {
    return id_hash(&self->context->schema, *ref_id(point, self->context->schema.width));
}

/* The training changes only while a base is built, and so while this is empty and has no reader. */
static void follow_training(delta_store *self) {
    candidate_index trained;
    self->training = self->context->training;
    if (training_read(self->context, &trained)) self->book = trained.book;
    self->page_offset =
        sizeof(delta_page) + (self->book.size > 0 ? 2 * code_block_bytes(self->book.size) : 0) + sizeof(page_header);
}

/* ---- Writes ---- */

static znear_status delta_store_create(index_context *context, index_impl **out) {
    delta_store *self = znear_calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *out = (index_impl *)self;
    self->context = context;
    follow_training(self);
    TRY(postings_init(&self->postings, context, POSTINGS_TO_ROWS));
    return id_table_replace(&self->ids, 0);
}

static void delta_store_destroy(index_impl *impl) {
    postings_destroy(&as_delta_store(impl)->postings);
    znear_free(as_delta_store(impl)->ids.buckets);
    znear_free(impl);
}

static size_t delta_store_bytes(const index_impl *impl) {
    const delta_store *self = as_delta_store(impl);
    return sizeof *self + id_table_bytes(&self->ids) + postings_bytes(&self->postings);
}

/* Enters the first rows in an empty table. */
static void enter_ids(delta_store *self, size_t rows) {
    for (uint32_t row = 0; row < rows; row++) id_table_add(&self->ids, hash_at(self, ref_at(self, row)), row);
}

static size_t delta_store_spare_ids(const index_impl *impl) {
    return id_table_spare(&as_delta_store(impl)->ids);
}

static znear_status delta_store_expect(index_impl *impl, size_t more_points) {
    delta_store *self = as_delta_store(impl);
    size_t rows = self->ids.count;
    if (delta_store_spare_ids(impl) >= more_points) return ZNEAR_OK;
    TRY(id_table_replace(&self->ids, more_points));
    enter_ids(self, rows);
    return ZNEAR_OK;
}

static size_t delta_store_row_bytes(const index_impl *impl, int field_count) {
    const delta_store *self = as_delta_store(impl);
    return item_bytes(self) + sizeof(cow_radix_array) + page_columns_cost(field_count + 1) +
           2 * postings_row_bytes(&self->postings);
}

static znear_status delta_store_reserve(index_impl *impl, arena_cost extra) {
    delta_store *self = as_delta_store(impl);
    if (UNLIKELY(self->training != self->context->training)) follow_training(self);
    TRY(delta_store_expect(impl, 1));
    extra.fixed += 2 * radix_array_cost(item_bytes(self)) + page_columns_cost(self->context->field_count + 1);
    for (int row = 0; row < 2; row++) TRY(postings_reserve(&self->postings, &extra)); /* A removal changes two rows. */
    return cow_reserve(&self->context->arena, extra);
}

static void delta_store_prefetch(index_impl *impl, pending_row *rows, int count) {
    for (int i = 0; i < count; i++) id_table_prefetch(&as_delta_store(impl)->ids, rows[i].id.hash);
}

static void delta_store_prefetch_ids(const index_impl *impl, const id_key *ids, int count) {
    for (int i = 0; i < count; i++) id_table_prefetch(&as_delta_store(impl)->ids, ids[i].hash);
}

static point_ref delta_store_find(const index_impl *impl, const id_key *id) {
    const delta_store *self = as_delta_store(impl);
    const schema *schema = &self->context->schema;
    id_probe probe = id_table_probe(&self->ids, id->hash);
    for (const uint32_t *row; (row = id_probe_next(&self->ids, &probe)) != NULL;)
        if (id_matches(schema, *ref_id(ref_at(self, *row), schema->width), id)) return ref_at(self, *row);
    return NULL;
}

static page *own_page(delta_store *self, size_t row) {
    delta_page *owned = radix_array_own(&self->context->arena, &self->items, row / PAGE_SLOTS, item_bytes(self));
    owned->first_row = row / PAGE_SLOTS * PAGE_SLOTS;
    return (page *)((char *)owned + self->page_offset);
}

static void write_row(delta_store *self, size_t row, const record *whole) {
    page *page = own_page(self, row);
    int slot = (int)(row % PAGE_SLOTS), rows = (int)MIN(self->ids.count - (row - slot), PAGE_SLOTS);
    page_write_row(page, self->context->schema.width, slot, whole);
    page_replace_values(page, &self->context->arena, rows, slot, whole);
    if (self->book.size == 0) return;
    code code;
    codebook_encode(&self->book, ref_of(page, slot), &code);
    code_store((char *)(item_of(self, ref_of(page, 0)) + 1), self->book.size, slot, &code);
}

static uint32_t row_of(const delta_store *self, point_ref point) {
    return (uint32_t)item_of(self, point)->first_row + (uint32_t)ref_slot(point);
}

static void delta_store_put(index_impl *impl, point_ref replaced, const record *given) {
    delta_store *self = as_delta_store(impl);
    const schema *schema = &self->context->schema;
    if (replaced == NULL) {
        uint32_t row = (uint32_t)self->ids.count;
        id_table_add(&self->ids, id_hash(schema, given->id), row);
        postings_update_row(&self->postings, row, NULL, given);
        return write_row(self, row, given);
    }
    record whole;
    record_apply(schema, replaced, given, &whole);
    postings_update_row(&self->postings, row_of(self, replaced), replaced, &whole);
    write_row(self, row_of(self, replaced), &whole);
}

/* The last row fills the hole. */
static void delta_store_remove(index_impl *impl, point_ref point) {
    delta_store *self = as_delta_store(impl);
    uint32_t row = row_of(self, point), last = (uint32_t)self->ids.count - 1;
    point_ref moving = ref_at(self, last);
    id_table_remove(&self->ids, hash_at(self, point), id_table_entry(&self->ids, hash_at(self, point), row, 0));
    postings_update_row(&self->postings, last, moving, NULL);
    if (row != last) {
        record whole;
        record_read(&self->context->schema, moving, moving, &whole);
        postings_update_row(&self->postings, row, point, &whole);
        *id_table_entry(&self->ids, hash_at(self, moving), last, 0) = row;
        write_row(self, row, &whole);
    }
    if (last % PAGE_SLOTS != 0) return;
    object *columns = page_columns_object(own_page(self, last));
    if (columns != NULL) cow_retire(&self->context->arena, columns);
    radix_array_remove(&self->context->arena, self->items, last / PAGE_SLOTS);
}

static void delta_store_freeze(const index_impl *impl, version_roots *out) {
    const delta_store *self = as_delta_store(impl);
    out->root[0] = self->items;
    postings_freeze(&self->postings, out->root + 1);
    out->recent = self->ids.count;
    out->id_buckets = self->ids.bucket_count;
}

static void delta_store_revert(index_impl *impl, const version_roots *roots) {
    delta_store *self = as_delta_store(impl);
    self->items = (cow_radix_array *)roots->root[0];
    postings_revert(&self->postings, roots->root + 1);
    id_table_reset(&self->ids, roots->id_buckets);
    enter_ids(self, roots->recent);
}

static znear_status delta_store_check(const index_impl *impl) {
    const delta_store *self = as_delta_store(impl);
    const schema *schema = &self->context->schema;
    for (size_t row = 0; row < self->ids.count; row++) {
        point_ref ref = ref_at(self, row);
        id_key id = id_key_of_stored(schema, ref_id(ref, schema->width));
        REQUIRE(delta_store_find(impl, &id) == ref, "its id leads to each recent point");
        if (self->book.size == 0) continue;
        code kept, fresh;
        code_load((const char *)(item_of(self, ref) + 1), self->book.size, row % PAGE_SLOTS, &kept);
        codebook_encode(&self->book, ref, &fresh);
        REQUIRE(memcmp(kept.bytes, fresh.bytes, (size_t)self->book.size) == 0, "a code is that of its point");
    }
    page_array pages = page_array_of(self, self->items, self->ids.count);
    return postings_check_rows(&self->postings, &pages, NULL, NULL);
}

/* ---- Reads ---- */

static coded_pages coded_pages_of(const search *search) {
    const delta_store *self = as_delta_store(search->impl);
    return (coded_pages){page_array_of(self, search->roots->root[0], search->roots->recent), &self->book};
}

static znear_status delta_store_nearest(search *search, const knn_batch *batch) {
    coded_pages coded = coded_pages_of(search);
    return coded_pages_nearest(&coded, search, batch, NULL);
}

static znear_status delta_store_open_nearest(search *search, const knn_limits *limits, const double *point,
                                             hit_cursor **out) {
    coded_pages coded = coded_pages_of(search);
    return coded_pages_open_nearest(&coded, search, limits, point, out);
}

static znear_status delta_store_open_range(search *search, const region *region, hit_cursor **out) {
    coded_pages coded = coded_pages_of(search);
    return coded_pages_open_range(&coded, search, region, out);
}

static znear_status delta_store_list_matches(search *search, size_t most) {
    coded_pages coded = coded_pages_of(search);
    return postings_list_rows(&as_delta_store(search->impl)->postings, search->roots->root + 1, &coded.pages, most,
                              search);
}

static const kind_writer delta_store_writer = {
    .create = delta_store_create,
    .destroy = delta_store_destroy,
    .bytes = delta_store_bytes,
    .check = delta_store_check,
    .expect = delta_store_expect,
    .spare_ids = delta_store_spare_ids,
    .row_bytes = delta_store_row_bytes,
    .reserve = delta_store_reserve,
    .prefetch = delta_store_prefetch,
    .prefetch_ids = delta_store_prefetch_ids,
    .find = delta_store_find,
    .put = delta_store_put,
    .remove = delta_store_remove,
    .freeze = delta_store_freeze,
    .revert = delta_store_revert,
};

static const kind_reader delta_store_reader = {delta_store_nearest, delta_store_open_nearest, delta_store_open_range,
                                               .list_matches = delta_store_list_matches};

const kind delta_store_kind = {.writer = &delta_store_writer, .reader = &delta_store_reader};
