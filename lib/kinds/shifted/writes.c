/* Keeps the shifted orders in step. */
#include "kinds/layered/base.h"
#include "kinds/morton/node.h"
#include "kinds/shifted/shifted.h"

static shifted *as_shifted(const structure *structure) {
    return (shifted *)structure;
}

static structure *whole_of(const structure *self) {
    return (structure *)as_shifted(self)->whole;
}

static void shifted_destroy(structure *structure) {
    if (whole_of(structure) != NULL) morton_writer.destroy(whole_of(structure));
    free(structure);
}

static znear_status shifted_create(ground *ground, structure **out) {
    shifted *self = calloc(1, sizeof *self);
    if (self == NULL) return FAIL_MEMORY();
    *out = (structure *)self;
    self->ground = ground, self->orders = 1;
    structure *whole;
    TRY(morton_writer.create(ground, &whole));
    self->whole = (morton *)whole;
    return ZNEAR_OK;
}

static size_t shifted_bytes(const structure *structure) {
    return sizeof(shifted) + morton_writer.bytes(whole_of(structure));
}

static size_t point_count(const shifted *self) {
    return self->whole->directory.ids.count;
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

static znear_status shifted_reserve(structure *structure, size_t extra) {
    const shifted *self = as_shifted(structure);
    for (int order = 1; order < self->orders; order++) extra += list_change_cost(&self->lists[order]);
    return morton_writer.reserve(whole_of(structure), extra);
}

static void shifted_prefetch(structure *structure, const coming_rows *rows) {
    morton_writer.prefetch(whole_of(structure), rows);
}

static point_ref shifted_find(structure *structure, const sought_text *id, const double *destination) {
    return morton_writer.find(whole_of(structure), id, destination);
}

/* `was` is in the whole list, or NULL for a new point; `is` is NULL for a deleted one. */
static void update_orders(shifted *self, point_ref was, const record *is) {
    int width = self->ground->schema.width;
    if (was != NULL && is != NULL && memcmp(ref_point(was, width), is->point, width * sizeof(double)) == 0) return;
    uint64_t tie = id_tie(&self->ground->schema, is != NULL ? is->id : *ref_id(was, width));
    for (int order = 1; order < self->orders; order++)
        list_update(&self->lists[order], was != NULL ? ref_point(was, width) : NULL, is, tie);
}

static void shifted_put(structure *structure, point_ref replaced, const record *record) {
    shifted *self = as_shifted(structure);
    update_orders(self, replaced, record);
    morton_writer.put(whole_of(structure), replaced, record);
    bool strays = false;
    for (int axis = 0; axis < self->ground->space.dims; axis++)
        strays |= fabs(self->whole->list.aim.key[axis] - self->centre[axis]) > self->span;
    self->strays += strays;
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
    free(keys);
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
    self->bare = (schema){ground->schema.dimension, ground->schema.width, .text_ids = ground->schema.text_ids};
    for (int orders = orders_for(ground->space.dims); self->orders < orders; self->orders++) {
        space *space = &self->spaces[self->orders];
        *space = ground->space;
        space->shift = self->span * self->orders / orders;
        TRY(list_init(&self->lists[self->orders], space, &self->bare, &ground->heap, NULL));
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
    .reserve = shifted_reserve,
    .prefetch = shifted_prefetch,
    .find = shifted_find,
    .put = shifted_put,
    .remove = shifted_remove,
    .freeze = shifted_freeze,
    .revert = shifted_revert,
    .soonest = shifted_soonest,
};
