/* Writing to a layered kind: new points go among the recent ones, and old ones are marked. */
#include "kinds/layered/layered.h"

static layered *as_layered(const structure *structure) {
    return (layered *)structure;
}

static const writer *recent_writer(const layered *self) {
    return self->sort->recent->writer;
}

static void layered_destroy(structure *structure) {
    layered *self = as_layered(structure);
    if (self->base != NULL) {
        if (self->sort->release != NULL) self->sort->release(self->base);
        znear_free(self->base->ids.buckets);
        znear_free(self->base->memory);
        znear_free(self->base);
    }
    if (self->recent != NULL) recent_writer(self)->destroy(self->recent);
    znear_free(self);
}

static znear_status layered_create(ground *ground, structure **out) {
    layered *self = znear_malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *self = (layered){.ground = ground, .sort = ground->kind->base, .soonest = INT64_MAX};
    *out = (structure *)self;
    return recent_writer(self)->create(ground, &self->recent);
}

static znear_status layered_load(structure *structure, cargo *cargo) {
    layered *self = as_layered(structure);
    if (cargo->count == 0) return ZNEAR_OK;
    self->base = znear_calloc(1, self->sort->size);
    if (self->base == NULL) return FAIL_MEMORY();
    self->base->ground = self->ground;
    TRY(self->sort->build(self->base, self->ground, cargo));
    self->deleted = (marks){self->base->folio.first, self->base->folio.stride};
    self->soonest = self->base->soonest;
    return ZNEAR_OK;
}

static size_t layered_bytes(const structure *structure) {
    const layered *self = as_layered(structure);
    return sizeof *self + recent_writer(self)->bytes(self->recent) + (self->base != NULL ? self->base->bytes : 0);
}

static znear_status layered_check(const structure *structure) {
    const layered *self = as_layered(structure);
    const base *base = self->base;
    const schema *schema = &self->ground->schema;
    size_t marked = 0;
    for (size_t at = 0; base != NULL && at < base->ids.bucket_count * BUCKET_SIZE; at++) {
        const id_bucket *bucket = &base->ids.buckets[at / BUCKET_SIZE];
        if (bucket->tags[at % BUCKET_SIZE] == 0) continue;
        point_ref ref = folio_ref(&base->folio, bucket->places[at % BUCKET_SIZE]);
        if (marks_in_page(&self->deleted, ref_page(ref)) >> ref_slot(ref) & 1) {
            marked++;
            continue;
        }
        sought_text id = id_seek_stored(schema, ref_id(ref, schema->width));
        REQUIRE(base_find(base, &self->deleted, &id) == ref, "its id leads to each point of the base");
        REQUIRE(recent_writer(self)->find(self->recent, &id) == NULL, "no point is in both layers");
    }
    REQUIRE(marked == self->deleted_count, "the marks are counted");
    return recent_writer(self)->check(self->recent);
}

static znear_status layered_expect(structure *structure, size_t more_points) {
    const layered *self = as_layered(structure);
    return recent_writer(self)->expect(self->recent, more_points);
}

static size_t layered_spare_ids(const structure *structure) {
    const layered *self = as_layered(structure);
    return recent_writer(self)->spare_ids(self->recent);
}

static size_t layered_row_bytes(const structure *structure, int field_count) {
    const layered *self = as_layered(structure);
    return sizeof(mark_block) + sizeof(shelf) + recent_writer(self)->row_bytes(self->recent, field_count);
}

static znear_status layered_reserve(structure *structure, heap_cost extra) {
    const layered *self = as_layered(structure);
    extra.fixed += shelf_cost(sizeof(mark_block));
    return recent_writer(self)->reserve(self->recent, extra);
}

static void layered_prefetch(structure *structure, pending_row *rows, int count) {
    const layered *self = as_layered(structure);
    for (int i = 0; self->base != NULL && i < count; i++) id_table_prefetch(&self->base->ids, rows[i].id.hash);
    recent_writer(self)->prefetch(self->recent, rows, count);
}

static void layered_prefetch_ids(const structure *structure, const sought_text *ids, int count) {
    const layered *self = as_layered(structure);
    for (int i = 0; self->base != NULL && i < count; i++) id_table_prefetch(&self->base->ids, ids[i].hash);
    recent_writer(self)->prefetch_ids(self->recent, ids, count);
}

static point_ref layered_find(const structure *structure, const sought_text *id) {
    const layered *self = as_layered(structure);
    point_ref found = recent_writer(self)->find(self->recent, id);
    return found != NULL || self->base == NULL ? found : base_find(self->base, &self->deleted, id);
}

static bool mark_if_in_base(layered *self, point_ref point) {
    if (self->base == NULL || !base_holds(self->base, point)) return false;
    marks_add(&self->deleted, &self->ground->heap, point);
    self->deleted_count++;
    return true;
}

static void layered_put(structure *structure, point_ref replaced, const record *given) {
    layered *self = as_layered(structure);
    record whole;
    if (replaced != NULL && mark_if_in_base(self, replaced)) {
        record_apply(&self->ground->schema, replaced, given, &whole);
        given = &whole;
        replaced = NULL;
    }
    recent_writer(self)->put(self->recent, replaced, given);
    self->recent_count += replaced == NULL;
    self->soonest = MIN(self->soonest, record_expiry(given));
}

static void layered_remove(structure *structure, point_ref point) {
    layered *self = as_layered(structure);
    if (mark_if_in_base(self, point)) return;
    recent_writer(self)->remove(self->recent, point);
    self->recent_count--;
}

static void layered_freeze(const structure *structure, roots *out) {
    const layered *self = as_layered(structure);
    recent_writer(self)->freeze(self->recent, out);
    out->deleted = self->deleted;
    out->recent = self->recent_count;
    out->soonest = self->soonest;
    out->changes = self->deleted_count + self->recent_count;
}

static void layered_revert(structure *structure, const roots *roots) {
    layered *self = as_layered(structure);
    recent_writer(self)->revert(self->recent, roots);
    self->deleted = roots->deleted;
    self->recent_count = roots->recent;
    self->soonest = roots->soonest;
    self->deleted_count = roots->changes - roots->recent;
}

static cell layered_soonest(const structure *structure, const roots *roots) {
    (void)structure;
    return roots->soonest;
}

const writer layered_writer = {
    .create = layered_create,
    .destroy = layered_destroy,
    .bytes = layered_bytes,
    .check = layered_check,
    .load = layered_load,
    .expect = layered_expect,
    .spare_ids = layered_spare_ids,
    .row_bytes = layered_row_bytes,
    .reserve = layered_reserve,
    .prefetch = layered_prefetch,
    .prefetch_ids = layered_prefetch_ids,
    .find = layered_find,
    .put = layered_put,
    .remove = layered_remove,
    .freeze = layered_freeze,
    .revert = layered_revert,
    .soonest = layered_soonest,
};
