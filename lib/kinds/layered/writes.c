/* Writing to a layered kind: new points go among the recent ones, and the base's points get tombstones. */
#include "kinds/layered/layered.h"

static layered *as_layered(const index_impl *impl) {
    return (layered *)impl;
}

static const kind_writer *recent_writer(const layered *self) {
    return self->base_kind->recent->writer;
}

static void layered_destroy(index_impl *impl) {
    layered *self = as_layered(impl);
    if (self->base != NULL) {
        if (self->base_kind->release != NULL) self->base_kind->release(self->base);
        znear_free(self->base->ids.buckets);
        znear_free(self->base->memory);
        znear_free(self->base);
    }
    if (self->recent != NULL) recent_writer(self)->destroy(self->recent);
    znear_free(self);
}

static znear_status layered_create(index_context *context, index_impl **out) {
    layered *self = znear_malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *self = (layered){.context = context, .base_kind = context->kind->base, .soonest = INT64_MAX};
    *out = (index_impl *)self;
    return recent_writer(self)->create(context, &self->recent);
}

static znear_status layered_load(index_impl *impl, rebuild_input *input) {
    layered *self = as_layered(impl);
    if (input->count == 0) return ZNEAR_OK;
    self->base = znear_calloc(1, self->base_kind->size);
    if (self->base == NULL) return FAIL_MEMORY();
    self->base->context = self->context;
    TRY(self->base_kind->build(self->base, self->context, input));
    self->deleted = (tombstones){self->base->pages.first, self->base->pages.stride};
    self->soonest = self->base->soonest;
    return ZNEAR_OK;
}

static size_t layered_bytes(const index_impl *impl) {
    const layered *self = as_layered(impl);
    return sizeof *self + recent_writer(self)->bytes(self->recent) + (self->base != NULL ? self->base->bytes : 0);
}

static znear_status layered_check(const index_impl *impl) {
    const layered *self = as_layered(impl);
    const base *base = self->base;
    const schema *schema = &self->context->schema;
    size_t dead = 0;
    for (size_t at = 0; base != NULL && at < base->ids.bucket_count * BUCKET_SIZE; at++) {
        const id_bucket *bucket = &base->ids.buckets[at / BUCKET_SIZE];
        if (bucket->tags[at % BUCKET_SIZE] == 0) continue;
        point_ref ref = page_array_ref(&base->pages, bucket->places[at % BUCKET_SIZE]);
        if (tombstones_in_page(&self->deleted, ref_page(ref)) >> ref_slot(ref) & 1) {
            dead++;
            continue;
        }
        id_key id = id_key_of_stored(schema, ref_id(ref, schema->width));
        REQUIRE(base_find(base, &self->deleted, &id) == ref, "its id leads to each point of the base");
        REQUIRE(recent_writer(self)->find(self->recent, &id) == NULL, "no point is in both layers");
    }
    REQUIRE(dead == self->deleted_count, "the tombstones are counted");
    return recent_writer(self)->check(self->recent);
}

static znear_status layered_expect(index_impl *impl, size_t more_points) {
    const layered *self = as_layered(impl);
    return recent_writer(self)->expect(self->recent, more_points);
}

static size_t layered_spare_ids(const index_impl *impl) {
    const layered *self = as_layered(impl);
    return recent_writer(self)->spare_ids(self->recent);
}

static size_t layered_row_bytes(const index_impl *impl, int field_count) {
    const layered *self = as_layered(impl);
    return sizeof(tombstone_block) + sizeof(cow_radix_array) +
           recent_writer(self)->row_bytes(self->recent, field_count);
}

static znear_status layered_reserve(index_impl *impl, arena_cost extra) {
    const layered *self = as_layered(impl);
    extra.fixed += radix_array_cost(sizeof(tombstone_block));
    return recent_writer(self)->reserve(self->recent, extra);
}

static void layered_prefetch(index_impl *impl, pending_row *rows, int count) {
    const layered *self = as_layered(impl);
    for (int i = 0; self->base != NULL && i < count; i++) id_table_prefetch(&self->base->ids, rows[i].id.hash);
    recent_writer(self)->prefetch(self->recent, rows, count);
}

static void layered_prefetch_ids(const index_impl *impl, const id_key *ids, int count) {
    const layered *self = as_layered(impl);
    for (int i = 0; self->base != NULL && i < count; i++) id_table_prefetch(&self->base->ids, ids[i].hash);
    recent_writer(self)->prefetch_ids(self->recent, ids, count);
}

static point_ref layered_find(const index_impl *impl, const id_key *id) {
    const layered *self = as_layered(impl);
    point_ref found = recent_writer(self)->find(self->recent, id);
    return found != NULL || self->base == NULL ? found : base_find(self->base, &self->deleted, id);
}

static bool tombstone_if_in_base(layered *self, point_ref point) {
    if (self->base == NULL || !base_holds(self->base, point)) return false;
    tombstones_add(&self->deleted, &self->context->arena, point);
    self->deleted_count++;
    return true;
}

static void layered_put(index_impl *impl, point_ref replaced, const record *given) {
    layered *self = as_layered(impl);
    record whole;
    if (replaced != NULL && tombstone_if_in_base(self, replaced)) {
        record_apply(&self->context->schema, replaced, given, &whole);
        given = &whole;
        replaced = NULL;
    }
    recent_writer(self)->put(self->recent, replaced, given);
    self->recent_count += replaced == NULL;
    self->soonest = MIN(self->soonest, record_expiry(given));
}

static void layered_remove(index_impl *impl, point_ref point) {
    layered *self = as_layered(impl);
    if (tombstone_if_in_base(self, point)) return;
    recent_writer(self)->remove(self->recent, point);
    self->recent_count--;
}

static void layered_freeze(const index_impl *impl, version_roots *out) {
    const layered *self = as_layered(impl);
    recent_writer(self)->freeze(self->recent, out);
    out->deleted = self->deleted;
    out->recent = self->recent_count;
    out->soonest = self->soonest;
    out->changes = self->deleted_count + self->recent_count;
}

static void layered_revert(index_impl *impl, const version_roots *roots) {
    layered *self = as_layered(impl);
    recent_writer(self)->revert(self->recent, roots);
    self->deleted = roots->deleted;
    self->recent_count = roots->recent;
    self->soonest = roots->soonest;
    self->deleted_count = roots->changes - roots->recent;
}

static cell layered_soonest(const index_impl *impl, const version_roots *roots) {
    (void)impl;
    return roots->soonest;
}

const kind_writer layered_writer = {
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
