/* The `morton` kind: a skip list of the points, a directory of their ids, and postings for indexed fields. */
#include "kinds/morton/morton.h"

#include "kinds/morton/bulk.h"

static morton *as_morton(const structure *structure) {
    return (morton *)structure;
}

static void morton_destroy(structure *structure) {
    directory_destroy(&as_morton(structure)->directory);
    free(structure);
}

static znear_status morton_create(ground *ground, structure **out) {
    morton *self = calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    znear_status status = directory_reserve(&self->directory, 0);
    if (status == ZNEAR_OK)
        status = list_init(&self->list, &ground->space, &ground->schema, &ground->heap, &self->directory);
    if (status == ZNEAR_OK) status = postings_init(&self->postings, ground);
    if (status == ZNEAR_OK)
        *out = (structure *)self;
    else
        morton_destroy((structure *)self);
    return status;
}

static size_t morton_bytes(const structure *structure) {
    return sizeof(morton) + directory_bytes(&as_morton(structure)->directory);
}

static znear_status morton_check(const structure *structure) {
    morton *self = as_morton(structure);
    size_t count;
    TRY(list_check(&self->list, &count));
    return postings_check(&self->postings, &self->list);
}

/* ---- Writes ---- */

static znear_status morton_expect(structure *structure, size_t more_points) {
    return directory_reserve(&as_morton(structure)->directory, more_points);
}

static znear_status morton_reserve(structure *structure, size_t extra) {
    morton *self = as_morton(structure);
    TRY(directory_reserve(&self->directory, 1));
    return heap_reserve(self->list.heap, extra + list_change_cost(&self->list) + postings_change_cost(&self->postings));
}

/* Each step waits for memory that was asked for two steps before. */
static void morton_prefetch(structure *structure, const coming_rows *rows) {
    morton *self = as_morton(structure);
    const id_table *ids = &self->directory.ids;
    const leaf_slot *slots[MOST_COMING];
    size_t stored = 0;
    for (size_t i = 0; i < rows->count; i++) id_table_prefetch(ids, rows->id_hashes[i]);
    forecast_note(&self->forecast, &self->list, rows);
    for (size_t i = 0; i < rows->count; i++) {
        uint32_t likeliest = id_table_next(ids, rows->id_hashes[i], &(size_t){id_table_home(ids, rows->id_hashes[i])});
        if (likeliest != 0) __builtin_prefetch(slots[stored++] = &directory_leaves(&self->directory)[likeliest]);
    }
    forecast_descend(&self->forecast, &self->list);
    for (size_t i = 0; i < stored; i++) prefetch_bytes(slots[i]->leaf, MIN(self->list.format.leaf_bytes, 2048));
    if (!rows->stay) return;
    for (size_t i = 0; i < stored; i++) forecast_note_leaf(&self->forecast, &self->list, slots[i]->leaf);
    forecast_descend(&self->forecast, &self->list);
    self->forecast.count = 0;
}

static point_ref morton_find(structure *structure, const sought_text *id, const double *destination) {
    morton *self = as_morton(structure);
    self->aimed = destination != NULL;
    if (self->aimed) {
        id_table_prefetch(&self->directory.ids, id->hash);
        forecast_aim(&self->forecast, &self->list, destination,
                     self->list.format.schema->text_ids ? id->hash : (uint64_t)id->mark);
    }
    return directory_find(&self->directory, self->list.format.schema, self->list.format.dims, id);
}

static void update_postings(morton *self, point_ref old, const record *new) {
    if (self->postings.count == 0) return;
    record was;
    if (old != NULL) page_read(self->list.format.schema, old, &was);
    postings_update(&self->postings, old != NULL ? &was : NULL, new);
}

static void morton_put(structure *structure, point_ref replaced, const record *record) {
    morton *self = as_morton(structure);
    update_postings(self, replaced, record);
    if (!self->aimed) list_aim(&self->list, record->point, id_tie(self->list.format.schema, record->id));
    self->aimed = false;
    if (replaced != NULL)
        list_replace(&self->list, replaced, record);
    else
        list_insert(&self->list, record);
}

static znear_status put_left_over(structure *structure, shipment *shipment, const uint32_t *rows, size_t count) {
    for (size_t i = 0; i < count; i++) {
        record record;
        TRY(shipment->read(shipment, rows[i], &record));
        TRY(morton_reserve(structure, 0));
        morton_put(structure, NULL, &record);
    }
    return ZNEAR_OK;
}

static znear_status morton_fill(structure *structure, shipment *shipment, bool *taken) {
    morton *self = as_morton(structure);
    *taken = self->postings.count == 0 && self->list.format.dims <= BULK_DIMS;
    if (!*taken) return ZNEAR_OK;
    buffer rows = {0};
    size_t count;
    self->aimed = false;
    znear_status status = list_fill(&self->list, shipment, &rows, &count);
    if (status == ZNEAR_OK) status = put_left_over(structure, shipment, rows.data, count);
    free(rows.data);
    return status;
}

static void morton_remove(structure *structure, point_ref point) {
    morton *self = as_morton(structure);
    update_postings(self, point, NULL);
    list_remove(&self->list, point);
}

static void morton_freeze(const structure *structure, roots *out) {
    const morton *self = as_morton(structure);
    out->root[0] = self->list.root;
    for (int i = 0; i < self->postings.count; i++) out->root[1 + i] = self->postings.lists[i].root;
}

static void morton_revert(structure *structure, const roots *roots) {
    morton *self = as_morton(structure);
    list_revert(&self->list, roots->root[0]);
    for (int i = 0; i < self->postings.count; i++) list_revert(&self->postings.lists[i], roots->root[1 + i]);
    directory_rebuild(&self->directory, self->list.format.schema, self->list.format.dims, self->list.root);
}

static cell morton_soonest(const structure *structure, const roots *roots) {
    const list_format *format = &as_morton(structure)->list.format;
    const block *root = roots->root[0];
    const summary_group *group = node_summaries(root, format->dims) + schema_expiry_column(format->schema);
    cell least = INT64_MAX;
    for (int entry = 0; entry < root->count; entry++) least = MIN(least, group->min[entry]);
    return least;
}

/* ---- Reads ---- */

/* The source may borrow `memory`, whose data the caller frees. */
INLINE znear_status choose_source(search *search, source *source, buffer *memory) {
    const morton *self = as_morton(search->structure);
    *source = (struct source){.format = &self->list.format, .root = search->roots->root[0]};
    if (search->filter.count == 0 || self->postings.count == 0) return ZNEAR_OK;
    return postings_narrow(&self->postings, search->roots->root + 1, search, source, memory);
}

static znear_status morton_nearest(search *search, const asking *asked) {
    source source;
    buffer memory = {0};
    znear_status status = choose_source(search, &source, &memory);
    if (status == ZNEAR_OK) status = source_nearest(search, &source, asked);
    if (memory.data != NULL) free(memory.data);
    return status;
}

static znear_status morton_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    source source;
    buffer memory = {0};
    znear_status status = choose_source(search, &source, &memory);
    if (status == ZNEAR_OK) status = source_open_nearest(search, &source, reach, point, out);
    free(memory.data);
    return status;
}

static znear_status morton_open_range(search *search, const region *region, cursor **out) {
    source source;
    buffer memory = {0};
    znear_status status = choose_source(search, &source, &memory);
    if (status == ZNEAR_OK) status = source_open_range(search, &source, region, out);
    free(memory.data);
    return status;
}

static void morton_explain(const structure *structure, znear_method *method) {
    (void)structure;
    EXPLAIN(method, "a skip list in Morton order, which answers every query");
}

const writer morton_writer = {
    .create = morton_create,
    .destroy = morton_destroy,
    .bytes = morton_bytes,
    .check = morton_check,
    .fill = morton_fill,
    .expect = morton_expect,
    .reserve = morton_reserve,
    .prefetch = morton_prefetch,
    .find = morton_find,
    .put = morton_put,
    .remove = morton_remove,
    .freeze = morton_freeze,
    .revert = morton_revert,
    .soonest = morton_soonest,
};

const reader morton_reader = {morton_nearest, morton_open_nearest, morton_open_range};

const kind morton_kind = {.name = "morton",
                          .max_dimension = 16,
                          .writer = &morton_writer,
                          .reader = &morton_reader,
                          .explain = morton_explain};
