/* Keeps the shifted orders in step. */
#include "kinds/layered/base.h"
#include "kinds/shifted/shifted.h"

static shifted *as_shifted(const index_impl *impl) {
    return (shifted *)impl;
}

static index_impl *whole_of(const index_impl *self) {
    return (index_impl *)as_shifted(self)->whole;
}

static void shifted_destroy(index_impl *impl) {
    if (whole_of(impl) != NULL) morton_writer.destroy(whole_of(impl));
    for (int order = 1; order < MAX_SHIFTS; order++) list_destroy(&as_shifted(impl)->lists[order]);
    znear_free(impl);
}

static znear_status shifted_create(index_context *context, index_impl **out) {
    shifted *self = znear_calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *out = (index_impl *)self;
    self->context = context;
    self->orders = 1;
    index_impl *whole;
    TRY(morton_writer.create(context, &whole));
    self->whole = (morton *)whole;
    return ZNEAR_OK;
}

static size_t shifted_bytes(const index_impl *impl) {
    size_t bytes = sizeof(shifted) + morton_writer.bytes(whole_of(impl));
    for (int order = 1; order < MAX_SHIFTS; order++) bytes += list_bytes(&as_shifted(impl)->lists[order]);
    return bytes;
}

static size_t point_count(const shifted *self) {
    return self->whole->ids.count;
}

static znear_status shifted_check(const index_impl *impl) {
    const shifted *self = as_shifted(impl);
    for (int order = 1; order < self->orders; order++) {
        size_t count;
        TRY(list_check(&self->lists[order], &count));
        REQUIRE(count == point_count(self), "every order has every point");
    }
    return morton_writer.check(whole_of(impl));
}

static znear_status shifted_expect(index_impl *impl, size_t more_points) {
    return morton_writer.expect(whole_of(impl), more_points);
}

static size_t shifted_spare_ids(const index_impl *impl) {
    return morton_writer.spare_ids(whole_of(impl));
}

static size_t shifted_row_bytes(const index_impl *impl, int field_count) {
    const shifted *self = as_shifted(impl);
    size_t bytes = morton_writer.row_bytes(whole_of(impl), field_count);
    for (int order = 1; order < self->orders; order++) bytes += list_row_bytes(&self->lists[order], 0);
    return bytes;
}

static znear_status shifted_reserve(index_impl *impl, arena_cost extra) {
    shifted *self = as_shifted(impl);
    for (int order = 1; order < self->orders; order++) TRY(list_reserve(&self->lists[order], 0, &extra));
    return morton_writer.reserve(whole_of(impl), extra);
}

static void shifted_prefetch(index_impl *impl, pending_row *rows, int count) {
    morton_writer.prefetch(whole_of(impl), rows, count);
}

static void shifted_prefetch_ids(const index_impl *impl, const id_key *ids, int count) {
    morton_writer.prefetch_ids(whole_of(impl), ids, count);
}

static point_ref shifted_find(const index_impl *impl, const id_key *id) {
    return morton_writer.find(whole_of(impl), id);
}

/* `was` is in the whole list, or NULL for a new point; `is` is NULL for a deleted one. */
static void update_orders(shifted *self, point_ref was, const record *is) {
    int width = self->context->schema.width;
    if (was != NULL && is != NULL && same_words(ref_point(was, width), is->point, width)) return;
    cell id = is != NULL ? is->id : *ref_id(was, width);
    for (int order = 1; order < self->orders; order++)
        list_update(&self->lists[order], was != NULL ? ref_point(was, width) : NULL, is != NULL ? is->point : NULL, id);
}

static void shifted_put(index_impl *impl, point_ref replaced, const record *record) {
    shifted *self = as_shifted(impl);
    update_orders(self, replaced, record);
    morton_writer.put(whole_of(impl), replaced, record);
    double key[MAX_DIMS];
    space_keys(&self->context->space, record->point, 0, 1, key);
    bool out_of_span = false;
    for (int axis = 0; axis < self->context->space.dims; axis++)
        out_of_span |= fabs(key[axis] - self->centre[axis]) > self->span;
    self->out_of_span += out_of_span;
}

static point_ref shifted_find_expired(index_impl *impl, int64_t now) {
    return morton_writer.find_expired(whole_of(impl), now);
}

static znear_status shifted_tidy(index_impl *impl, size_t most, size_t *done) {
    shifted *self = as_shifted(impl);
    for (int order = 1; order < self->orders; order++) TRY(list_tidy(&self->lists[order], 0, most, done));
    return morton_writer.tidy(whole_of(impl), most, done);
}

static void shifted_remove(index_impl *impl, point_ref point) {
    update_orders(as_shifted(impl), point, NULL);
    morton_writer.remove(whole_of(impl), point);
}

static void shifted_freeze(const index_impl *impl, version_roots *out) {
    const shifted *self = as_shifted(impl);
    morton_writer.freeze(whole_of(impl), out);
    for (int order = 1; order < self->orders; order++) out->root[root_of_order(order)] = self->lists[order].root;
    bool outgrown = point_count(self) > 16 * self->loaded || self->out_of_span > point_count(self) / 4;
    out->changes = outgrown ? point_count(self) : 0;
}

static void shifted_revert(index_impl *impl, const version_roots *roots) {
    shifted *self = as_shifted(impl);
    morton_writer.revert(whole_of(impl), roots);
    for (int order = 1; order < self->orders; order++)
        list_revert(&self->lists[order], roots->root[root_of_order(order)]);
}

static cell shifted_soonest(const index_impl *impl, const version_roots *roots) {
    return morton_writer.soonest(whole_of(impl), roots);
}

/* The proof needs the span to be 4m times the distances that it covers, and any more costs precision. */
static znear_status choose_span(shifted *self, const rebuild_input *input) {
    const space *space = &self->context->space;
    double *keys = rebuild_input_keys(input, space), high[MAX_SHIFTS], extent = 0;
    znear_status status = keys != NULL ? keys_bulk(keys, input->count, space->dims, self->centre, high) : FAIL_MEMORY();
    znear_free(keys);
    TRY(status);
    for (int axis = 0; axis < space->dims; axis++) extent = MAX(extent, high[axis] - self->centre[axis]);
    self->span = ldexp(1, (extent > 0 ? MAX(ilogb(extent), -900) : 0) + 8);
    return ZNEAR_OK;
}

static znear_status shifted_load(index_impl *impl, rebuild_input *input) {
    shifted *self = as_shifted(impl);
    index_context *context = self->context;
    if (input->count == 0) return ZNEAR_OK;
    TRY(choose_span(self, input));
    self->loaded = input->count;
    for (int orders = orders_for(context->space.dims); self->orders < orders; self->orders++) {
        space *space = &self->spaces[self->orders];
        *space = context->space;
        space->shift = self->span * self->orders / orders;
        TRY(list_init(&self->lists[self->orders], space, &context->schema, &context->arena, NULL));
    }
    TRY(shifted_expect(impl, input->count));
    for (size_t i = 0; i < input->count; i++) {
        record record;
        CHECK_CANCELLED(input);
        TRY(input->read(input, input->refs[i], &record));
        shifted_put(impl, NULL, &record);
    }
    self->out_of_span = 0;
    return ZNEAR_OK;
}

const kind_writer shifted_writer = {
    .create = shifted_create,
    .destroy = shifted_destroy,
    .bytes = shifted_bytes,
    .check = shifted_check,
    .load = shifted_load,
    .expect = shifted_expect,
    .spare_ids = shifted_spare_ids,
    .row_bytes = shifted_row_bytes,
    .reserve = shifted_reserve,
    .prefetch = shifted_prefetch,
    .prefetch_ids = shifted_prefetch_ids,
    .find = shifted_find,
    .put = shifted_put,
    .remove = shifted_remove,
    .find_expired = shifted_find_expired,
    .tidy = shifted_tidy,
    .freeze = shifted_freeze,
    .revert = shifted_revert,
    .soonest = shifted_soonest,
};
