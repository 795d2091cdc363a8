/* Copies an index into a new store: to widen its schema, or to give back memory after mass deletes. */
#include <inttypes.h>

#include "index/search.h"

static size_t stored_text_cost(const schema *schema, const record *record) {
    size_t cost = schema->text_ids ? text_cost(cell_text(&record->id)) : 0;
    for (int column = 0; column < schema->field_count; column++)
        if (record->present[column] && schema_type(schema, column) == ZNEAR_TEXT)
            cost += text_cost(cell_text(&record->cells[column]));
    return cost;
}

static void copy_text(znear_view *to, int column, cell *text) {
    sought_text sought = text_seek(cell_text(text));
    *text = view_store_text(to, column, &sought);
}

static znear_status widen(const znear_field *field, cell *value) {
    if (!fits_double(*value))
        return FAIL(ZNEAR_EINVAL, "field '%s' cannot widen from int to double: it holds %" PRId64, field->name.bytes,
                    *value);
    *value = cell_of_double((double)*value);
    return ZNEAR_OK;
}

static znear_status copy_point(const schema *old, point_ref point, znear_view *to) {
    const schema *new = view_schema(to);
    const store *store = to->store;
    record record;
    page_read(old, point, &record);
    TRY(store->kind->reserve(store->structure, stored_text_cost(old, &record)));

    bool expires = old->expiring && record.present[schema_expiry_column(old)];
    cell expiry = expires ? record.cells[schema_expiry_column(old)] : 0;
    for (int column = old->field_count; column < new->column_count; column++) record.present[column] = false;
    if (expires) record.present[schema_expiry_column(new)] = true, record.cells[schema_expiry_column(new)] = expiry;

    if (old->text_ids) copy_text(to, ID_COLUMN, &record.id);
    for (int column = 0; column < old->field_count; column++) {
        if (!record.present[column]) continue;
        if (schema_type(old, column) == ZNEAR_TEXT) copy_text(to, column, &record.cells[column]);
        if (schema_type(old, column) != schema_type(new, column))
            TRY(widen(&old->fields[column], &record.cells[column]));
    }
    store->kind->put(store->structure, NULL, &record);
    to->count++;
    return ZNEAR_OK;
}

static znear_status copy_points(const schema *old, cursor *points, znear_view *to) {
    enum { STEP = 32 };

    cell ids[STEP];
    point_ref refs[STEP];
    for (size_t count = STEP; count == STEP;) {
        count = 0;
        TRY(points->next(points, STEP, &(hit_columns){.ids = ids, .refs = refs}, &count));
        for (size_t i = 0; i < count; i++)
            to->store->kind->prefetch(to->store->structure, id_hash(old, ids[i]), NULL, 0);
        for (size_t i = 0; i < count; i++) TRY(copy_point(old, refs[i], to));
    }
    return ZNEAR_OK;
}

znear_status view_rebuild(const znear_view *from, const schema *schema, int64_t now, znear_view *to) {
    *to = (znear_view){.next_id = from->next_id, .index = from->index};
    TRY(store_new(from->store, schema, &to->store));
    search search;
    cursor *points = NULL;
    znear_status status = search_begin(&search, from, &(znear_filter){0}, now);
    if (status == ZNEAR_OK) status = to->store->kind->expect(to->store->structure, from->count);
    if (status == ZNEAR_OK) status = search.kind->open_range(&search, &(region){0}, &points);
    if (status == ZNEAR_OK) status = copy_points(view_schema(from), points, to);
    if (points != NULL) points->free(points);
    search_end(&search);
    if (status == ZNEAR_OK)
        view_refresh(to);
    else
        store_release(to->store);
    return status;
}
