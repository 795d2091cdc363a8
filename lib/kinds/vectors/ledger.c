/* The recent points of a vector kind: full pages on a shelf, in no order, each behind its codes once there is a
 * codebook. It is only ever searched exactly. */
#include "kinds/vectors/scan.h"
#include "kinds/vectors/vectors.h"
#include "records/column_draft.h"

typedef struct ledger {
    ground *ground;
    const training *training; /* that the codebook is from */
    codebook book;
    size_t page_offset; /* in an item */
    shelf *items;
    id_table ids; /* a place is a row */
} ledger;

/* Then the codes, and the page, whose columns lie apart. */
typedef struct item {
    object object;
    size_t first_row;
} ALIGNED item;

static ledger *as_ledger(const structure *structure) {
    return (ledger *)structure;
}

static folio folio_of(const ledger *self, const shelf *items, size_t rows) {
    return (folio){.rows = rows, .stride = self->page_offset, .shelf = items};
}

static point_ref ref_at(const ledger *self, size_t row) {
    folio folio = folio_of(self, self->items, self->ids.count);
    return folio_ref(&folio, row);
}

static item *item_of(const ledger *self, point_ref point) {
    return (item *)((char *)ref_page(point) - self->page_offset);
}

static size_t item_bytes(const ledger *self) {
    return self->page_offset + PAGE_SLOTS * row_bytes(self->ground->schema.width);
}

static uint64_t hash_at(const ledger *self, point_ref point) {
    return id_hash(&self->ground->schema, *ref_id(point, self->ground->schema.width));
}

/* The training changes only while a base is built, and so while this is empty and has no reader. */
static void follow_training(ledger *self) {
    finder trained;
    self->training = self->ground->training;
    if (training_read(self->ground, &trained)) self->book = trained.book;
    self->page_offset =
        sizeof(item) + (self->book.size > 0 ? 2 * code_block_bytes(self->book.size) : 0) + sizeof(page_header);
}

/* ---- Writes ---- */

static znear_status ledger_create(ground *ground, structure **out) {
    ledger *self = znear_calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *out = (structure *)self;
    self->ground = ground;
    follow_training(self);
    return id_table_replace(&self->ids, 0);
}

static void ledger_destroy(structure *structure) {
    znear_free(as_ledger(structure)->ids.buckets);
    znear_free(structure);
}

static size_t ledger_bytes(const structure *structure) {
    return sizeof(ledger) + id_table_bytes(&as_ledger(structure)->ids);
}

/* Enters the first rows in an empty table. */
static void enter_ids(ledger *self, size_t rows) {
    for (uint32_t row = 0; row < rows; row++) id_table_add(&self->ids, hash_at(self, ref_at(self, row)), row);
}

static size_t ledger_spare_ids(const structure *structure) {
    return id_table_spare(&as_ledger(structure)->ids);
}

static znear_status ledger_expect(structure *structure, size_t more_points) {
    ledger *self = as_ledger(structure);
    size_t rows = self->ids.count;
    if (ledger_spare_ids(structure) >= more_points) return ZNEAR_OK;
    TRY(id_table_replace(&self->ids, more_points));
    enter_ids(self, rows);
    return ZNEAR_OK;
}

static size_t ledger_row_bytes(const structure *structure, int field_count) {
    return item_bytes(as_ledger(structure)) + sizeof(shelf) + page_columns_cost(field_count + 1);
}

static znear_status ledger_reserve(structure *structure, heap_cost extra) {
    ledger *self = as_ledger(structure);
    if (UNLIKELY(self->training != self->ground->training)) follow_training(self);
    TRY(ledger_expect(structure, 1));
    extra.fixed += 2 * shelf_cost(item_bytes(self)) + page_columns_cost(self->ground->field_count + 1);
    return heap_reserve(&self->ground->heap, extra);
}

static void ledger_prefetch(structure *structure, pending_row *rows, int count) {
    for (int i = 0; i < count; i++) id_table_prefetch(&as_ledger(structure)->ids, rows[i].id.hash);
}

static void ledger_prefetch_ids(const structure *structure, const sought_text *ids, int count) {
    for (int i = 0; i < count; i++) id_table_prefetch(&as_ledger(structure)->ids, ids[i].hash);
}

static point_ref ledger_find(const structure *structure, const sought_text *id) {
    const ledger *self = as_ledger(structure);
    const schema *schema = &self->ground->schema;
    id_probe probe = id_table_probe(&self->ids, id->hash);
    for (const uint32_t *row; (row = id_probe_next(&self->ids, &probe)) != NULL;)
        if (id_matches(schema, *ref_id(ref_at(self, *row), schema->width), id)) return ref_at(self, *row);
    return NULL;
}

static page *own_page(ledger *self, size_t row) {
    item *owned = shelf_own(&self->ground->heap, &self->items, row / PAGE_SLOTS, item_bytes(self));
    owned->first_row = row / PAGE_SLOTS * PAGE_SLOTS;
    return (page *)((char *)owned + self->page_offset);
}

/* The columns are made afresh, as copies of the page may share them. The first `rows` slots are in use. */
static void write_values(ledger *self, page *page, int rows, int slot, const record *whole) {
    object *old = page_columns_object(page);
    column_draft columns;
    column_draft_init(&columns);
    if (old == NULL) column_draft_store_apart(&columns, page, &self->ground->heap); /* A new page is all zeros. */
    if (old == NULL && whole->count == 0) return;
    column_draft_add_slots(&columns, 0, page, low_bits(slot));
    column_draft_add_record(&columns, slot, whole);
    column_draft_add_slots(&columns, slot + 1, page, low_bits(rows) & ~low_bits(slot + 1));
    column_draft_store_apart(&columns, page, &self->ground->heap);
    if (old != NULL) heap_retire(&self->ground->heap, old);
}

static void write_row(ledger *self, size_t row, const record *whole) {
    page *page = own_page(self, row);
    int slot = (int)(row % PAGE_SLOTS), rows = (int)MIN(self->ids.count - (row - slot), PAGE_SLOTS);
    page_write_row(page, self->ground->schema.width, slot, whole);
    write_values(self, page, rows, slot, whole);
    if (self->book.size == 0) return;
    code code;
    codebook_encode(&self->book, (const single *)whole->point, &code);
    code_store((char *)(item_of(self, ref_of(page, 0)) + 1), self->book.size, slot, &code);
}

static uint32_t row_of(const ledger *self, point_ref point) {
    return (uint32_t)item_of(self, point)->first_row + (uint32_t)ref_slot(point);
}

static void ledger_put(structure *structure, point_ref replaced, const record *given) {
    ledger *self = as_ledger(structure);
    const schema *schema = &self->ground->schema;
    if (replaced == NULL) {
        uint32_t row = (uint32_t)self->ids.count;
        id_table_add(&self->ids, id_hash(schema, given->id), row);
        return write_row(self, row, given);
    }
    record whole;
    record_apply(schema, replaced, given, &whole);
    write_row(self, row_of(self, replaced), &whole);
}

/* The last row fills the hole. */
static void ledger_remove(structure *structure, point_ref point) {
    ledger *self = as_ledger(structure);
    uint32_t row = row_of(self, point), last = (uint32_t)self->ids.count - 1;
    point_ref moving = ref_at(self, last);
    id_table_remove(&self->ids, hash_at(self, point), id_table_entry(&self->ids, hash_at(self, point), row, 0));
    if (row != last) {
        record whole;
        record_read(&self->ground->schema, moving, &whole);
        *id_table_entry(&self->ids, hash_at(self, moving), last, 0) = row;
        write_row(self, row, &whole);
    }
    if (last % PAGE_SLOTS != 0) return;
    object *columns = page_columns_object(own_page(self, last));
    if (columns != NULL) heap_retire(&self->ground->heap, columns);
    shelf_remove(&self->ground->heap, self->items, last / PAGE_SLOTS);
}

static void ledger_freeze(const structure *structure, roots *out) {
    const ledger *self = as_ledger(structure);
    out->root[0] = self->items;
    out->recent = self->ids.count;
    out->id_buckets = self->ids.bucket_count;
}

static void ledger_revert(structure *structure, const roots *roots) {
    ledger *self = as_ledger(structure);
    self->items = (shelf *)roots->root[0];
    id_table_reset(&self->ids, roots->id_buckets);
    enter_ids(self, roots->recent);
}

static znear_status ledger_check(const structure *structure) {
    const ledger *self = as_ledger(structure);
    const schema *schema = &self->ground->schema;
    for (size_t row = 0; row < self->ids.count; row++) {
        point_ref ref = ref_at(self, row);
        sought_text id = id_seek_stored(schema, ref_id(ref, schema->width));
        REQUIRE(ledger_find(structure, &id) == ref, "its id leads to each recent point");
        if (self->book.size == 0) continue;
        code kept, fresh;
        code_load((const char *)(item_of(self, ref) + 1), self->book.size, row % PAGE_SLOTS, &kept);
        codebook_encode(&self->book, ref_vector(ref, schema->dimension), &fresh);
        REQUIRE(memcmp(kept.bytes, fresh.bytes, (size_t)self->book.size) == 0, "a code is that of its point");
    }
    return ZNEAR_OK;
}

/* ---- Reads ---- */

static scroll scroll_of(const search *search) {
    const ledger *self = as_ledger(search->structure);
    return (scroll){folio_of(self, search->roots->root[0], search->roots->recent), &self->book};
}

static znear_status ledger_nearest(search *search, const asking *asked) {
    const ground *ground = search->ground;
    scroll scroll = scroll_of(search);
    hit *room = znear_malloc((size_t)asked->k * sizeof *room);
    znear_status status = room != NULL ? ZNEAR_OK : FAIL_MEMORY();
    for (size_t query = 0; query < asked->count && status == ZNEAR_OK; query++) {
        sight from;
        sight_init(&from, &ground->space, scroll.book, asked->points + query * ground->space.width);
        best best = best_begin(&ground->schema, asked->reach, room, (size_t)asked->k);
        status = scroll_scan(&scroll, search, &from, &best);
        best_answer(&best, asked, query);
    }
    znear_free(room);
    return status;
}

static znear_status ledger_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    scroll scroll = scroll_of(search);
    return scroll_open_nearest(&scroll, search, reach, point, out);
}

static znear_status ledger_open_range(search *search, const region *region, cursor **out) {
    scroll scroll = scroll_of(search);
    return scroll_open_range(&scroll, search, region, out);
}

static const writer ledger_writer = {
    .create = ledger_create,
    .destroy = ledger_destroy,
    .bytes = ledger_bytes,
    .check = ledger_check,
    .expect = ledger_expect,
    .spare_ids = ledger_spare_ids,
    .row_bytes = ledger_row_bytes,
    .reserve = ledger_reserve,
    .prefetch = ledger_prefetch,
    .prefetch_ids = ledger_prefetch_ids,
    .find = ledger_find,
    .put = ledger_put,
    .remove = ledger_remove,
    .freeze = ledger_freeze,
    .revert = ledger_revert,
};

static const reader ledger_reader = {ledger_nearest, ledger_open_nearest, ledger_open_range};

const kind ledger_kind = {.writer = &ledger_writer, .reader = &ledger_reader};
