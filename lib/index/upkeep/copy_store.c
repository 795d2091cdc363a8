#include "index/upkeep/copy_store.h"

#include "index/read/search.h"
#include "index/zones/write.h"

enum { BEFORE_ANY_EXPIRY = 1 };

/* `columns` is as for view_copy_altered(), or NULL if all stay. */
static int new_column(const int16_t *columns, int old) {
    return columns == NULL || old == EXPIRY_COLUMN ? old : columns[old];
}

static void leave_out_dropped(const int16_t *columns, record *whole) {
    int kept = 0;
    for (int i = 0; i < whole->count; i++)
        if (new_column(columns, whole->values[i].column) != NO_COLUMN) whole->values[kept++] = whole->values[i];
    whole->count = kept;
}

/* Reads a point as `to` is to hold it, and reserves for putting it there. */
static znear_status translate(const znear_view *from, point_ref point, const int16_t *columns, znear_view *to,
                              record *whole) {
    const schema *schema = view_schema(from);
    record_read(schema, point, view_values(from, point), whole);
    if (columns != NULL) leave_out_dropped(columns, whole);
    if (schema->single != view_schema(to)->single) point_unpack(schema, ref_point(point, schema->width), whole->point);
    arena_cost texts = {.fixed = schema->text_ids ? text_cost(cell_text(&whole->id)) : 0};
    for (const value *each = whole->values; each != whole->values + whole->count; each++) {
        if (each->type != ZNEAR_TEXT) continue;
        TRY(view_prepare_text(to, new_column(columns, each->column)));
        texts.fixed += text_cost(view_text(from, each->column, &each->cell));
    }
    if (UNLIKELY(view_is_zone_set(to))) TRY(zone_copy(from, point, to, whole));
    TRY(view_writer(to)->reserve(to->store->impl, texts));

    if (schema->text_ids) {
        id_key id = id_key_of_stored(schema, ref_id(point, schema->width));
        whole->id = view_store_id(to, &id);
    }
    for (value *each = whole->values; each != whole->values + whole->count; each++) {
        cell stored = each->cell;
        znear_type type = field_type(from->fields, each->column);
        int column = new_column(columns, each->column);
        if (type == ZNEAR_INT && column != EXPIRY_COLUMN) view_note_int(to, column, stored);
        each->cell = type == ZNEAR_TEXT ? view_store_text(to, column, view_text(from, each->column, &stored))
                                        : cell_as(type, each->type, stored);
        each->column = (uint8_t)column;
        each->type = (uint8_t)type;
    }
    to->count++;
    return ZNEAR_OK;
}

static znear_status copy_point(const znear_view *from, point_ref point, const int16_t *columns, znear_view *to) {
    record whole;
    TRY(translate(from, point, columns, to, &whole));
    view_writer(to)->put(to->store->impl, NULL, &whole);
    return ZNEAR_OK;
}

znear_status view_copy_point(const znear_view *from, point_ref point, znear_view *to) {
    return copy_point(from, point, NULL, to);
}

znear_status view_copy_values(const znear_view *from, point_ref point, znear_view *to, point_ref replaced) {
    const schema *schema = view_schema(to);
    record change;
    TRY(translate(from, point, NULL, to, &change));
    /* That made a new point, where this one keeps its id and is counted already. */
    if (schema->text_ids) cell_retire_text(&to->store->context.arena, change.id);
    change.id = *ref_id(replaced, schema->width);
    to->count--;

    point_ref values = view_values(to, replaced);
    replaced_texts old_texts = {0};
    for (int i = 0; i < change.count; i++) note_replaced(&old_texts, ref_value(values, change.values[i].column));
    unset_the_rest(values, &change, &old_texts);
    view_put(to, replaced, &change);
    retire_texts(to, &old_texts);
    return ZNEAR_OK;
}

/* A view being filled. */
typedef struct store_copy {
    rebuild_input input;
    const znear_view *from;
    znear_view *to;
    bool widens;
    znear_watch watch;
    field_list *fields;     /* NULL to keep those of `from` */
    const int16_t *columns; /* as for translate() */
} store_copy;

static znear_status put_points(store_copy *self, hit_cursor *points) {
    const store *store = self->to->store;
    cell ids[MOST_PENDING];
    point_ref refs[MOST_PENDING];
    TRY(store->writer->expect(store->impl, self->from->count));
    for (size_t count = MOST_PENDING; count == MOST_PENDING;) {
        pending_row rows[MOST_PENDING];
        count = 0;
        TRY(watch_check(self->watch));
        TRY(points->next(points, MOST_PENDING, &(hit_columns){.ids = ids, .refs = refs}, &count));
        for (size_t i = 0; i < count; i++)
            pending_row_of_id(&rows[i], id_key_of_stored(view_schema(self->from), &ids[i]));
        store->writer->prefetch(store->impl, rows, (int)count);
        for (size_t i = 0; i < count; i++) TRY(copy_point(self->from, refs[i], self->columns, self->to));
    }
    return ZNEAR_OK;
}

static znear_status read_input(rebuild_input *input, point_ref point, record *record) {
    const store_copy *self = (store_copy *)input;
    if (self->to->count % MOST_PENDING == 0) TRY(watch_check(self->watch));
    return translate(self->from, point, self->columns, self->to, record);
}

static znear_status load_points(store_copy *self, hit_cursor *points) {
    size_t most = self->from->count;
    hit_columns all = {.ids = znear_malloc((most + 1) * sizeof(cell)),
                       .refs = znear_malloc((most + 1) * sizeof(point_ref))};
    znear_status status =
        all.ids != NULL && all.refs != NULL ? points->next(points, most, &all, &self->input.count) : FAIL_MEMORY();
    znear_free(all.ids);
    self->input.refs = all.refs;
    if (status == ZNEAR_OK) status = view_writer(self->to)->load(self->to->store->impl, &self->input);
    znear_free(all.refs);
    return status;
}

static znear_status fill(store_copy *self, training *training, int64_t now,
                         znear_status (*take)(store_copy *self, hit_cursor *points)) {
    const znear_view *from = self->from;
    znear_view *to = self->to;
    *to = (znear_view){.next_id = from->next_id, .index = from->index};
    field_list *fields = self->fields != NULL ? self->fields : from->fields;
    TRY(store_new(from->store, fields, training, self->widens, &to->store));
    view_swap_fields(to, field_list_retain(fields));
    search search;
    hit_cursor *points = NULL;
    znear_status status = search_begin(&search, from, &(znear_filter){0}, now);
    if (status == ZNEAR_OK) status = search.reader->open_range(&search, &(region){0}, &points);
    if (status == ZNEAR_OK) status = take(self, points);
    if (points != NULL) points->free(points);
    search_end(&search);
    if (status == ZNEAR_OK)
        view_refresh(to);
    else
        view_release(to);
    return status;
}

znear_status view_copy(const znear_view *from, training *training, int64_t now, znear_view *to) {
    return fill(&(store_copy){.from = from, .to = to}, training, now, put_points);
}

znear_status view_widen(const znear_view *from, znear_watch watch, znear_view *to) {
    store_copy self = {.from = from, .to = to, .widens = true, .watch = watch};
    return fill(&self, from->store->context.training, BEFORE_ANY_EXPIRY, put_points);
}

znear_status view_load(const znear_view *from, int64_t now, size_t room, const atomic_bool *cancelled, znear_view *to) {
    store_copy self = {{.cancelled = cancelled, .room = room, .read = read_input}, from, to};
    return fill(&self, from->store->context.training, now, load_points);
}

znear_status view_copy_altered(const znear_view *from, field_list *fields, const int16_t *columns, size_t room,
                               znear_watch watch, znear_view *to) {
    static const atomic_bool never;
    store_copy self = {
        {.cancelled = &never, .room = room, .read = read_input}, from, to, false, watch, fields, columns};
    training *training = from->store->context.training;
    if (view_writer(from)->load != NULL) {
        znear_status status = fill(&self, training, BEFORE_ANY_EXPIRY, load_points);
        if (status == ZNEAR_OK || status == ZNEAR_ESTOPPED) return status;
    }
    /* A build may fail where the points alone fit. A background rebuild then tries again, as after any write. */
    return fill(&self, training, BEFORE_ANY_EXPIRY, put_points);
}
