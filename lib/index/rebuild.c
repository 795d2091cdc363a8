#include "index/rebuild.h"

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

/* Reads a point as `to` is to hold it, and reserves for putting it there. */
static znear_status translate(const schema *old, point_ref point, znear_view *to, record *record) {
    const schema *new = view_schema(to);
    page_read(old, point, record);
    TRY(view_writer(to)->reserve(to->store->structure, stored_text_cost(old, record)));

    bool expires = old->expiring && record->present[schema_expiry_column(old)];
    cell expiry = expires ? record->cells[schema_expiry_column(old)] : 0;
    for (int column = old->field_count; column < new->column_count; column++) record->present[column] = false;
    if (expires) record->present[schema_expiry_column(new)] = true, record->cells[schema_expiry_column(new)] = expiry;

    if (old->text_ids) copy_text(to, ID_COLUMN, &record->id);
    for (int column = 0; column < old->field_count; column++) {
        if (!record->present[column]) continue;
        if (schema_type(old, column) == ZNEAR_TEXT) copy_text(to, column, &record->cells[column]);
        if (schema_type(old, column) != schema_type(new, column))
            TRY(widen(&old->fields[column], &record->cells[column]));
    }
    to->count++;
    return ZNEAR_OK;
}

znear_status view_copy_point(const schema *old, point_ref point, znear_view *to) {
    record record;
    TRY(translate(old, point, to, &record));
    view_writer(to)->put(to->store->structure, NULL, &record);
    return ZNEAR_OK;
}

/* A view being filled. */
typedef struct filling {
    cargo cargo;
    const znear_view *from;
    znear_view *to;
} filling;

static znear_status put_points(filling *self, cursor *points) {
    enum { STEP = 32 };

    const schema *old = view_schema(self->from);
    const store *store = self->to->store;
    cell ids[STEP];
    point_ref refs[STEP];
    TRY(store->writer->expect(store->structure, self->from->count));
    for (size_t count = STEP; count == STEP;) {
        count = 0;
        TRY(points->next(points, STEP, &(hit_columns){.ids = ids, .refs = refs}, &count));
        for (size_t first = 0; first < count; first += MOST_COMING) {
            coming_rows coming = {MIN(count - first, MOST_COMING)};
            for (size_t i = 0; i < coming.count; i++) coming.id_hashes[i] = id_hash(old, ids[first + i]);
            store->writer->prefetch(store->structure, &coming);
        }
        for (size_t i = 0; i < count; i++) TRY(view_copy_point(old, refs[i], self->to));
    }
    return ZNEAR_OK;
}

static znear_status read_cargo(cargo *cargo, point_ref point, record *record) {
    const filling *self = (filling *)cargo;
    return translate(view_schema(self->from), point, self->to, record);
}

static znear_status load_points(filling *self, cursor *points) {
    size_t most = self->from->count;
    hit_columns all = {.ids = malloc((most + 1) * sizeof(cell)), .refs = malloc((most + 1) * sizeof(point_ref))};
    znear_status status =
        all.ids != NULL && all.refs != NULL ? points->next(points, most, &all, &self->cargo.count) : FAIL_MEMORY();
    free(all.ids);
    self->cargo.refs = all.refs;
    if (status == ZNEAR_OK) status = view_writer(self->to)->load(self->to->store->structure, &self->cargo);
    free(all.refs);
    return status;
}

static znear_status fill(filling *self, const schema *schema, training *training, int64_t now,
                         znear_status (*take)(filling *self, cursor *points)) {
    const znear_view *from = self->from;
    znear_view *to = self->to;
    *to = (znear_view){.next_id = from->next_id, .index = from->index};
    TRY(store_new(from->store, schema, training, &to->store));
    search search;
    cursor *points = NULL;
    znear_status status = search_begin(&search, from, &(znear_filter){0}, now);
    if (status == ZNEAR_OK) status = search.reader->open_range(&search, &(region){0}, &points);
    if (status == ZNEAR_OK) status = take(self, points);
    if (points != NULL) points->free(points);
    search_end(&search);
    if (status == ZNEAR_OK)
        view_refresh(to);
    else
        store_release(to->store);
    return status;
}

znear_status view_rebuild(const znear_view *from, const schema *schema, training *training, int64_t now,
                          znear_view *to) {
    return fill(&(filling){.from = from, .to = to}, schema, training, now, put_points);
}

znear_status view_load(const znear_view *from, int64_t now, size_t room, const atomic_bool *cancelled, znear_view *to) {
    filling self = {{.cancelled = cancelled, .room = room, .read = read_cargo}, from, to};
    return fill(&self, view_schema(from), from->store->ground.training, now, load_points);
}
