#include "kinds/layered/base.h"

#include "base/random.h"
#include "base/rank.h"

void *base_take(base *base, size_t bytes) {
    base->bytes += bytes;
    return allocate_large(bytes);
}

znear_status base_allocate(base *base, size_t rows, size_t count, size_t lead_bytes) {
    const schema *schema = &base->ground->schema;
    if (rows >= UINT32_MAX) return FAIL(ZNEAR_ELIMIT, "there are too many points for this kind");
    base->folio = (folio){.rows = rows, .stride = lead_bytes + page_bytes(schema)};
    base->memory = base_take(base, folio_pages(&base->folio) * base->folio.stride);
    if (base->memory == NULL) return FAIL_MEMORY();
    base->folio.first = (const page *)((char *)base->memory + lead_bytes);
    for (size_t number = 0; number < folio_pages(&base->folio); number++)
        page_clear(schema, folio_page(&base->folio, number));
    base->soonest = INT64_MAX;
    TRY(id_table_reserve(&base->ids, count));
    base->bytes += id_table_bytes(&base->ids);
    return ZNEAR_OK;
}

znear_status base_place(base *base, cargo *cargo, point_ref point, size_t row) {
    const schema *schema = &base->ground->schema;
    record record;
    CHECK_CANCELLED(cargo);
    TRY(cargo->read(cargo, point, &record));
    page_write(schema, folio_page(&base->folio, row / PAGE_SLOTS), (int)(row % PAGE_SLOTS), &record);
    id_table_add(&base->ids, id_hash(schema, record.id), (uint32_t)row + 1);
    base->soonest = MIN(base->soonest, record_expiry(schema, &record));
    base->count++;
    return ZNEAR_OK;
}

znear_status base_fill(base *base, cargo *cargo, const uint32_t *order) {
    enum { AHEAD = 8 };

    int width = base->ground->schema.width;
    TRY(base_allocate(base, cargo->count, cargo->count, 0));
    for (size_t row = 0; row < cargo->count; row++) {
        if (row + AHEAD < cargo->count) __builtin_prefetch(ref_point(cargo->refs[order[row + AHEAD]], width));
        TRY(base_place(base, cargo, cargo->refs[order[row]], row));
    }
    return ZNEAR_OK;
}

point_ref base_find(const base *base, const marks *deleted, const sought_text *id) {
    const schema *schema = &base->ground->schema;
    for (size_t at = id_table_home(&base->ids, id->hash);;) {
        uint32_t place = id_table_next(&base->ids, id->hash, &at);
        if (place == 0) return NULL;
        point_ref ref = folio_ref(&base->folio, place - 1);
        bool marked = marks_in_page(deleted, ref_page(ref)) >> ref_slot(ref) & 1;
        if (!marked && id_matches(schema, *ref_id(ref, schema->width), id)) return ref;
    }
}

double *cargo_keys(const cargo *cargo, const space *space) {
    double *keys = allocate_large(cargo->count * space->dims * sizeof *keys);
    for (size_t i = 0; keys != NULL && i < cargo->count; i++)
        space_keys(space, ref_point(cargo->refs[i], space->width), 0, 1, keys + i * space->dims);
    return keys;
}

/* The box grows from the middle outward, and stops short of a leap in size that would cost the rest their precision. */
znear_status keys_bulk(const double *keys, size_t count, int dims, double *low, double *high) {
    static const double left_out[] = {0.25, 0.1, 0.03, 0.01, 0.001};
    const double leap = 0x1p14;
    size_t samples = MIN(count, 16384);
    ranked *sample = malloc(samples * dims * sizeof *sample);
    if (sample == NULL) return FAIL_MEMORY();
    dice dice = {0};
    for (size_t i = 0; i < samples; i++) {
        const double *key = keys + dice_sample(&dice, i, samples, count) * dims;
        for (int axis = 0; axis < dims; axis++) sample[axis * samples + i].key = key[axis];
    }
    double core = 0;
    for (size_t step = 0; step < COUNT_OF(left_out); step++) {
        double wider[2][MAX_DIMS], extent = 0;
        for (int axis = 0; axis < dims; axis++) {
            wider[0][axis] = rank_quantile(sample + axis * samples, samples, left_out[step]);
            wider[1][axis] = rank_quantile(sample + axis * samples, samples, 1 - left_out[step]);
            extent = MAX(extent, wider[1][axis] - wider[0][axis]);
        }
        if (core > 0 && extent > leap * core) break;
        if (core == 0) core = extent;
        memcpy(low, wider[0], dims * sizeof *low), memcpy(high, wider[1], dims * sizeof *high);
    }
    free(sample);
    return ZNEAR_OK;
}
