#include "kinds/search/range_scan.h"

#include "kinds/search/grid.h"

void range_scan_take(range_scan *self, const page *page, int count, bool inside, bool matching) {
    self->page = page;
    self->slots = low_bits(count);
    self->search->points_examined += count;
    if (!matching) self->slots = filter_slots(&self->search->filter, page, self->slots);
    if (!inside && self->slots != 0)
        self->slots &= region_takes(&self->region, self->space, page_point(page, 0, 0), self->schema->width + 1, count);
    for (slot_set rest = self->search->thinning > 0 ? self->slots : 0; rest != 0;) {
        int slot = pop_bit(&rest);
        if (range_scan_skips(self, 1))
            self->slots &= ~(1U << slot);
        else
            self->skipping = self->search->thinning;
    }
}

static znear_status range_scan_next(hit_cursor *base, size_t most, const hit_columns *columns, size_t *count) {
    range_scan *self = (range_scan *)base;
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

static znear_status range_scan_aggregate(hit_cursor *base, aggregate *aggregate) {
    range_scan *self = (range_scan *)base;
    while (!aggregate->any || aggregate->count == 0) {
        TRY(self->advance(self, aggregate));
        if (self->slots == 0) break;
        if (aggregate->grid != NULL) {
            grid_add_slots(aggregate->grid, self->search, self->page, self->slots, aggregate->column);
            continue;
        }
        aggregate->count += __builtin_popcount(self->slots);
        if (aggregate->column == NO_COLUMN) continue;
        const page *values = overlay_page(self->search->filter.overlay, self->page);
        summary_add(&aggregate->values, summary_of_slots(values, aggregate->column, self->slots));
    }
    return ZNEAR_OK;
}

static size_t range_scan_bytes(const hit_cursor *base) {
    return ((const range_scan *)base)->size;
}

static void range_scan_free(hit_cursor *base) {
    znear_free(base);
}

void *range_scan_new(size_t size, search *search, const space *space, const schema *schema, const region *region,
                     range_scan_advancer *advance) {
    range_scan *self = znear_malloc(size);
    if (self == NULL) return NULL;
    self->cursor = (hit_cursor){range_scan_next, range_scan_aggregate, range_scan_bytes, range_scan_free};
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
