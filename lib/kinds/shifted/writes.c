/* Keeps the shifted orders in step. */
#include "kinds/layered/base.h"
#include "kinds/shifted/shifted.h"

static shifted *as_shifted(const structure *structure) {
    return (shifted *)structure;
}

static structure *whole_of(const structure *self) {
    return (structure *)as_shifted(self)->whole;
}

static void shifted_destroy(structure *structure) {
    if (whole_of(structure) != NULL) morton_writer.destroy(whole_of(structure));
    for (int order = 1; order < MAX_SHIFTS; order++) list_destroy(&as_shifted(structure)->lists[order]);
    znear_free(structure);
}

static znear_status shifted_create(ground *ground, structure **out) {
    shifted *self = znear_calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *out = (structure *)self;
    self->ground = ground;
    self->orders = 1;
    structure *whole;
    TRY(morton_writer.create(ground, &whole));
    self->whole = (morton *)whole;
    return ZNEAR_OK;
}

static size_t shifted_bytes(const structure *structure) {
    size_t bytes = sizeof(shifted) + morton_writer.bytes(whole_of(structure));
    for (int order = 1; order < MAX_SHIFTS; order++) bytes += list_bytes(&as_shifted(structure)->lists[order]);
    return bytes;
}

static size_t point_count(const shifted *self) {
    return self->whole->ids.count;
}

static znear_status shifted_check(const structure *structure) {
    const shifted *self = as_shifted(structure);
    for (int order = 1; order < self->orders; order++) {
        size_t count;
        TRY(list_check(&self->lists[order], &count));
        REQUIRE(count == point_count(self), "every order has every point");
    }
    return morton_writer.check(whole_of(structure));
}

static znear_status shifted_expect(structure *structure, size_t more_points) {
    return morton_writer.expect(whole_of(structure), more_points);
}

static size_t shifted_spare_ids(const structure *structure) {
    return morton_writer.spare_ids(whole_of(structure));
}

static size_t shifted_row_bytes(const structure *structure, int field_count) {
    const shifted *self = as_shifted(structure);
    size_t bytes = morton_writer.row_bytes(whole_of(structure), field_count);
    for (int order = 1; order < self->orders; order++) bytes += list_row_bytes(&self->lists[order], 0);
    return bytes;
}

static znear_status shifted_reserve(structure *structure, heap_cost extra) {
    shifted *self = as_shifted(structure);
    for (int order = 1; order < self->orders; order++) TRY(list_reserve(&self->lists[order], 0, &extra));
    return morton_writer.reserve(whole_of(structure), extra);
}

static void shifted_prefetch(structure *structure, pending_row *rows, int count) {
    morton_writer.prefetch(whole_of(structure), rows, count);
}

static void shifted_prefetch_ids(const structure *structure, const sought_text *ids, int count) {
    morton_writer.prefetch_ids(whole_of(structure), ids, count);
}

static point_ref shifted_find(const structure *structure, const sought_text *id) {
    return morton_writer.find(whole_of(structure), id);
}

/* `was` is in the whole list, or NULL for a new point; `is` is NULL for a deleted one. */
static void update_orders(shifted *self, point_ref was, const record *is) {
    int width = self->ground->schema.width;
    if (was != NULL && is != NULL && same_words(ref_point(was, width), is->point, width)) return;
    cell id = is != NULL ? is->id : *ref_id(was, width);
    for (int order = 1; order < self->orders; order++)
        list_update(&self->lists[order], was != NULL ? ref_point(was, width) : NULL, is != NULL ? is->point : NULL, id);
}

static void shifted_put(structure *structure, point_ref replaced, const record *record) {
    shifted *self = as_shifted(structure);
    update_orders(self, replaced, record);
    morton_writer.put(whole_of(structure), replaced, record);
    double key[MAX_DIMS];
    space_keys(&self->ground->space, record->point, 0, 1, key);
    bool strays = false;
    for (int axis = 0; axis < self->ground->space.dims; axis++)
        strays |= fabs(key[axis] - self->centre[axis]) > self->span;
    self->strays += strays;
}

static point_ref shifted_find_expired(structure *structure, int64_t now) {
    return morton_writer.find_expired(whole_of(structure), now);
}

static znear_status shifted_tidy(structure *structure, size_t most, size_t *done) {
    shifted *self = as_shifted(structure);
    for (int order = 1; order < self->orders; order++) TRY(list_tidy(&self->lists[order], 0, most, done));
    return morton_writer.tidy(whole_of(structure), most, done);
}

static void shifted_remove(structure *structure, point_ref point) {
    update_orders(as_shifted(structure), point, NULL);
    morton_writer.remove(whole_of(structure), point);
}

static void shifted_freeze(const structure *structure, roots *out) {
    const shifted *self = as_shifted(structure);
    morton_writer.freeze(whole_of(structure), out);
    for (int order = 1; order < self->orders; order++) out->root[root_of_order(order)] = self->lists[order].root;
    bool outgrown = point_count(self) > 16 * self->loaded || self->strays > point_count(self) / 4;
    out->changes = outgrown ? point_count(self) : 0;
}

static void shifted_revert(structure *structure, const roots *roots) {
    shifted *self = as_shifted(structure);
    morton_writer.revert(whole_of(structure), roots);
    for (int order = 1; order < self->orders; order++)
        list_revert(&self->lists[order], roots->root[root_of_order(order)]);
}

static cell shifted_soonest(const structure *structure, const roots *roots) {
    return morton_writer.soonest(whole_of(structure), roots);
}

/* The proof needs the span to be 4m times the distances that it covers, and any more costs precision. */
static znear_status choose_span(shifted *self, const cargo *cargo) {
    const space *space = &self->ground->space;
    double *keys = cargo_keys(cargo, space), high[MAX_SHIFTS], extent = 0;
    znear_status status = keys != NULL ? keys_bulk(keys, cargo->count, space->dims, self->centre, high) : FAIL_MEMORY();
    znear_free(keys);
    TRY(status);
    for (int axis = 0; axis < space->dims; axis++) extent = MAX(extent, high[axis] - self->centre[axis]);
    self->span = ldexp(1, (extent > 0 ? MAX(ilogb(extent), -900) : 0) + 8);
    return ZNEAR_OK;
}

static znear_status shifted_load(structure *structure, cargo *cargo) {
    shifted *self = as_shifted(structure);
    ground *ground = self->ground;
    if (cargo->count == 0) return ZNEAR_OK;
    TRY(choose_span(self, cargo));
    self->loaded = cargo->count;
    for (int orders = orders_for(ground->space.dims); self->orders < orders; self->orders++) {
        space *space = &self->spaces[self->orders];
        *space = ground->space;
        space->shift = self->span * self->orders / orders;
        TRY(list_init(&self->lists[self->orders], space, &ground->schema, &ground->heap, NULL));
    }
    TRY(shifted_expect(structure, cargo->count));
    for (size_t i = 0; i < cargo->count; i++) {
        record record;
        CHECK_CANCELLED(cargo);
        TRY(cargo->read(cargo, cargo->refs[i], &record));
        shifted_put(structure, NULL, &record);
    }
    self->strays = 0;
    return ZNEAR_OK;
}

const writer shifted_writer = {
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
