#include "kinds/search/sweep.h"

#include "kernels/kernels.h"

static slot_set slots_in_region(const sweep *self, const page *page, int count) {
    const region *region = &self->region;
    const space *space = self->space;
    slot_set inside = 0;
    if (region->shape == ZNEAR_BALL) {
        double distances[PAGE_SLOTS];
        space->kernels->measure_rows(space, &region->centre, page_point(page, 0, 0), count, distances);
        for (int slot = 0; slot < count; slot++) inside |= (slot_set)(distances[slot] <= region->radius) << slot;
    } else {
        for (int slot = 0; slot < count; slot++)
            inside |= (slot_set)region_box_holds(region, space, page_point(page, self->schema->width, slot)) << slot;
    }
    return region->outside ? ~inside : inside;
}

void sweep_take(sweep *self, const page *page, int count, bool inside, bool matching) {
    self->page = page;
    self->slots = low_bits(count);
    self->search->points_examined += count;
    if (!matching) self->slots = filter_slots(&self->search->filter, page, self->slots);
    if (!inside && self->slots != 0) self->slots &= slots_in_region(self, page, count);
    for (slot_set rest = self->search->thinning > 0 ? self->slots : 0; rest != 0;) {
        int slot = pop_bit(&rest);
        if (sweep_skips(self, 1))
            self->slots &= ~(1U << slot);
        else
            self->skipping = self->search->thinning;
    }
}

static znear_status sweep_next(cursor *base, size_t most, const hit_columns *columns, size_t *count) {
    sweep *self = (sweep *)base;
    int width = self->schema->width;
    while (*count < most) {
        if (self->slots == 0) TRY(self->advance(self, NULL));
        if (self->slots == 0) break;
        size_t at = *count;
        slot_set slots = self->slots;
        for (const page *page = self->page; slots != 0 && at < most; at++) {
            point_ref ref = ref_of(page, pop_bit(&slots));
            columns->ids[at] = *ref_id(ref, width);
            if (columns->refs != NULL) columns->refs[at] = ref;
        }
        self->slots = slots;
        *count = at;
    }
    return ZNEAR_OK;
}

static znear_status sweep_tally(cursor *base, tally *tally) {
    sweep *self = (sweep *)base;
    while (!tally->any || tally->count == 0) {
        TRY(self->advance(self, tally));
        if (self->slots == 0) break;
        tally->count += __builtin_popcount(self->slots);
        if (tally->column == NO_COLUMN) continue;
        summary_add(&tally->values, summary_of_slots(self->page, tally->column, self->slots));
    }
    return ZNEAR_OK;
}

static size_t sweep_bytes(const cursor *base) {
    return ((const sweep *)base)->size;
}

static void sweep_free(cursor *base) {
    znear_free(base);
}

void *sweep_new(size_t size, search *search, const space *space, const schema *schema, const region *region,
                sweep_advancer *advance) {
    sweep *self = znear_malloc(size);
    if (self == NULL) return NULL;
    self->cursor = (cursor){sweep_next, sweep_tally, sweep_bytes, sweep_free};
    self->search = search;
    self->space = space;
    self->schema = schema;
    self->advance = advance;
    self->size = size;
    self->slots = 0;
    self->skipping = 0;
    self->region = *region;
    return self;
}
