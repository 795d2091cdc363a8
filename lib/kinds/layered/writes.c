/* Writing to a layered kind: new points go among the recent ones, and the base's points get tombstones. A point of
 * the base whose coordinates stay gets its new values in the overlay instead. */
#include "kinds/layered/layered.h"
#include "records/column_draft.h"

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
    postings_destroy(&self->postings);
    znear_free(self);
}

static znear_status layered_create(index_context *context, index_impl **out) {
    layered *self = znear_malloc(sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *self = (layered){
        .context = context, .base_kind = context->kind->base, .soonest = NO_EXPIRY, .soonest_seen = NO_EXPIRY};
    *out = (index_impl *)self;
    TRY(postings_init(&self->postings, context, POSTINGS_TO_ROWS));
    return recent_writer(self)->create(context, &self->recent);
}

static znear_status layered_load(index_impl *impl, rebuild_input *input) {
    layered *self = as_layered(impl);
    if (input->count == 0) return ZNEAR_OK;
    self->base = znear_calloc(1, self->base_kind->size);
    if (self->base == NULL) return FAIL_MEMORY();
    self->base->context = self->context;
    TRY(self->base_kind->build(self->base, self->context, input));
    const page_array *pages = &self->base->pages;
    self->deleted = (tombstones){pages->first, pages->stride};
    self->overlay = (overlay){pages->first, pages->stride, page_array_count(pages)};
    self->soonest = self->base->soonest;
    for (size_t number = 0; number < page_array_count(pages); number++) {
        CHECK_CANCELLED(input);
        TRY(postings_add_page(&self->postings, pages, number));
    }
    return ZNEAR_OK;
}

static size_t layered_bytes(const index_impl *impl) {
    const layered *self = as_layered(impl);
    return sizeof *self + postings_bytes(&self->postings) + recent_writer(self)->bytes(self->recent) +
           (self->base != NULL ? self->base->bytes : 0);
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
        REQUIRE(expiry_of(ref_value(overlay_values(&self->overlay, ref), EXPIRY_COLUMN)) >= self->soonest,
                "no point expires before the soonest");
    }
    REQUIRE(dead == self->deleted_count, "the tombstones are counted");
    if (base != NULL) TRY(postings_check_rows(&self->postings, &base->pages, &self->overlay, &self->deleted));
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
    size_t moving = sizeof(tombstone_block) + recent_writer(self)->row_bytes(self->recent, field_count);
    size_t staying = sizeof(overlay_block) + page_columns_cost(field_count + 1);
    return MAX(moving, staying) + sizeof(cow_radix_array) + postings_row_bytes(&self->postings);
}

static znear_status layered_reserve(index_impl *impl, arena_cost extra) {
    layered *self = as_layered(impl);
    extra.fixed += MAX(radix_array_cost(sizeof(tombstone_block)), overlay_cost(self->context->field_count + 1));
    TRY(postings_reserve(&self->postings, &extra));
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

static bool is_in_base(const layered *self, point_ref point) {
    return point != NULL && self->base != NULL && base_holds(self->base, point);
}

/* `whole` is NULL if the point is leaving the base. */
static void repost(layered *self, point_ref point, const record *whole) {
    if (self->postings.count == 0) return;
    size_t row = overlay_page_number(&self->overlay, ref_page(point)) * PAGE_SLOTS + (size_t)ref_slot(point);
    postings_update_row(&self->postings, row, overlay_values(&self->overlay, point), whole);
}

static void remove_from_base(layered *self, point_ref point) {
    repost(self, point, NULL);
    tombstones_add(&self->deleted, &self->context->arena, point);
    self->deleted_count++;
}

static void put_in_recent(layered *self, point_ref replaced, const record *given) {
    recent_writer(self)->put(self->recent, replaced, given);
    self->recent_count += replaced == NULL;
}

static void change_in_base(layered *self, point_ref point, const record *change) {
    const schema *schema = &self->context->schema;
    record whole;
    record_apply(schema, overlay_values(&self->overlay, point), change, &whole);
    if (self->base_kind->has_summaries || !same_words(ref_point(point, schema->width), whole.point, schema->width)) {
        remove_from_base(self, point);
        put_in_recent(self, NULL, &whole);
    } else {
        repost(self, point, &whole);
        overlay_set(&self->overlay, &self->context->arena, point, &whole);
    }
}

static void layered_put(index_impl *impl, point_ref replaced, const record *given) {
    layered *self = as_layered(impl);
    if (is_in_base(self, replaced))
        change_in_base(self, replaced, given);
    else
        put_in_recent(self, replaced, given);
    self->soonest = MIN(self->soonest, record_expiry(given));
    self->soonest_seen = MIN(self->soonest_seen, record_expiry(given));
}

static void layered_remove(index_impl *impl, point_ref point) {
    layered *self = as_layered(impl);
    if (is_in_base(self, point)) return remove_from_base(self, point);
    recent_writer(self)->remove(self->recent, point);
    self->recent_count--;
}

static cell soonest_in_page(const layered *self, size_t number) {
    const page *values = overlay_page(&self->overlay, page_array_at(&self->base->pages, number));
    summary times = summary_of_slots(values, EXPIRY_COLUMN, UINT32_MAX);
    return times.count > 0 ? times.min : NO_EXPIRY;
}

static void restart_expiry_search(layered *self) {
    self->next_page = 0;
    self->soonest_seen = NO_EXPIRY;
}

/* The search rests at a page with an expired point, so asking again costs little. */
static bool layered_confirm_expiry(index_impl *impl, int64_t now, size_t most) {
    layered *self = as_layered(impl);
    assert(self->deleted_count + self->recent_count == 0);
    for (size_t seen = 0; seen < most; seen += PAGE_SLOTS) {
        if (self->next_page == self->overlay.page_count) {
            self->soonest = self->soonest_seen;
            restart_expiry_search(self);
            if (self->soonest > now) break;
            continue; /* A page that was passed earlier may have fallen due since. */
        }
        cell soonest = soonest_in_page(self, self->next_page);
        if (soonest <= now) return true;
        self->soonest_seen = MIN(self->soonest_seen, soonest);
        self->next_page++;
    }
    return false;
}

/* The recent points are soon rebuilt, but updates may wear the base's postings for ever. */
static znear_status layered_tidy(index_impl *impl, size_t most, size_t *done) {
    return postings_tidy(&as_layered(impl)->postings, most, done);
}

static void layered_freeze(const index_impl *impl, version_roots *out) {
    const layered *self = as_layered(impl);
    recent_writer(self)->freeze(self->recent, out);
    postings_freeze(&self->postings, out->root + BASE_POSTINGS_ROOT);
    out->deleted = self->deleted;
    out->overlay = self->overlay;
    out->recent = self->recent_count;
    out->soonest = self->soonest;
    out->changes = self->deleted_count + self->recent_count;
}

static void layered_revert(index_impl *impl, const version_roots *roots) {
    layered *self = as_layered(impl);
    recent_writer(self)->revert(self->recent, roots);
    postings_revert(&self->postings, roots->root + BASE_POSTINGS_ROOT);
    restart_expiry_search(self);
    self->deleted = roots->deleted;
    self->overlay = roots->overlay;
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
    .confirm_expiry = layered_confirm_expiry,
    .tidy = layered_tidy,
    .freeze = layered_freeze,
    .revert = layered_revert,
    .soonest = layered_soonest,
};
