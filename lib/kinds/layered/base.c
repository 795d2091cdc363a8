#include "kinds/layered/base.h"

#include "base/random.h"
#include "base/rank.h"
#include "records/column_draft.h"

void *base_take(base *base, size_t bytes) {
    base->bytes += bytes;
    return allocate_large(bytes);
}

znear_status base_allocate(base *base, size_t rows, size_t count, size_t lead_bytes) {
    const schema *schema = &base->context->schema;
    if (rows >= UINT32_MAX) return FAIL(ZNEAR_ELIMIT, "there are too many points for this kind");
    size_t page_offset = lead_bytes + sizeof(page_header);
    base->pages =
        (page_array){.rows = rows, .stride = round_up(page_offset + PAGE_SLOTS * row_bytes(schema->width), CACHE_LINE)};
    base->memory = base_take(base, page_array_count(&base->pages) * base->pages.stride);
    if (base->memory == NULL) return FAIL_MEMORY();
    base->pages.first = (const page *)((char *)base->memory + page_offset);
    base->soonest = NO_EXPIRY;
    TRY(id_table_replace(&base->ids, count));
    base->bytes += id_table_bytes(&base->ids);
    return ZNEAR_OK;
}

znear_status base_fill_page(base *base, rebuild_input *input, size_t number, const point_ref *points, int count) {
    index_context *context = base->context;
    const schema *schema = &context->schema;
    page *page = page_array_at(&base->pages, number);
    column_draft columns;
    column_draft_init(&columns);
    CHECK_CANCELLED(input);
    for (int slot = 0; slot < count; slot++) prefetch(ref_point(points[slot], schema->width));
    for (int slot = 0; slot < count; slot++) {
        record record;
        TRY(input->read(input, points[slot], &record));
        page_write_row(page, schema->width, slot, &record);
        column_draft_add_record(&columns, slot, &record);
        id_table_prefetch(&base->ids, id_hash(schema, record.id));
        base->soonest = MIN(base->soonest, record_expiry(&record));
    }
    for (int slot = 0; slot < count; slot++)
        id_table_add(&base->ids, id_hash(schema, *page_id(page, schema->width, slot)),
                     (uint32_t)(number * PAGE_SLOTS + slot));
    TRY(cow_reserve(&context->arena, (arena_cost){.fixed = page_columns_cost(columns.count)}));
    column_draft_store_apart(&columns, page, &context->arena);
    base->count += count;
    return ZNEAR_OK;
}

znear_status base_fill(base *base, rebuild_input *input, const uint32_t *order) {
    TRY(base_allocate(base, input->count, input->count, 0));
    for (size_t number = 0; number < page_array_count(&base->pages); number++) {
        point_ref points[PAGE_SLOTS];
        int count = page_array_rows_in(&base->pages, number);
        for (int slot = 0; slot < count; slot++) points[slot] = input->refs[order[number * PAGE_SLOTS + slot]];
        TRY(base_fill_page(base, input, number, points, count));
    }
    return ZNEAR_OK;
}

point_ref base_find(const base *base, const tombstones *deleted, const id_key *id) {
    const schema *schema = &base->context->schema;
    id_probe probe = id_table_probe(&base->ids, id->hash);
    for (const uint32_t *row; (row = id_probe_next(&base->ids, &probe)) != NULL;) {
        point_ref ref = page_array_ref(&base->pages, *row);
        bool dead = tombstones_in_page(deleted, ref_page(ref)) >> ref_slot(ref) & 1;
        if (!dead && id_matches(schema, *ref_id(ref, schema->width), id)) return ref;
    }
    return NULL;
}

double *rebuild_input_keys(const rebuild_input *input, const space *space) {
    double *keys = allocate_large(input->count * space->dims * sizeof *keys);
    for (size_t i = 0; keys != NULL && i < input->count; i++)
        space_keys(space, ref_point(input->refs[i], space->width), 0, 1, keys + i * space->dims);
    return keys;
}

/* The box grows from the middle outward, and stops short of a leap in size that would cost the rest their precision. */
znear_status keys_bulk(const double *keys, size_t count, int dims, double *low, double *high) {
    static const double left_out[] = {0.25, 0.1, 0.03, 0.01, 0.001};
    const double leap = 0x1p14;
    size_t samples = MIN(count, 16384);
    ranked *sample = znear_malloc(samples * dims * sizeof *sample);
    if (sample == NULL) return FAIL_MEMORY();
    rng rng = {0};
    for (size_t i = 0; i < samples; i++) {
        const double *key = keys + rng_sample(&rng, i, samples, count) * dims;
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
        memcpy(low, wider[0], dims * sizeof *low);
        memcpy(high, wider[1], dims * sizeof *high);
    }
    znear_free(sample);
    return ZNEAR_OK;
}
