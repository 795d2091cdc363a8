#include "index/write/preview.h"

#include "index/read/search.h"
#include "index/write/conditions.h"
#include "index/write/row.h"

/* ---- Stored points that are to be deleted ---- */

typedef struct deleted_page {
    const page *page; /* NULL in an empty entry */
    slot_set slots;
} deleted_page;

static deleted_page *find_page(deleted_page *table, size_t room, const page *page) {
    size_t at = hash_number((uintptr_t)page) & (room - 1);
    while (table[at].page != NULL && table[at].page != page) at = (at + 1) & (room - 1);
    return &table[at];
}

static bool is_deleted(const preview *self, point_ref point) {
    return self->deleted_count > 0 &&
           (find_page(self->deleted_pages, self->deleted_room, ref_page(point))->slots >> ref_slot(point) & 1);
}

static znear_status grow_deleted(preview *self) {
    size_t room = MAX(2 * self->deleted_room, 64);
    deleted_page *table = znear_calloc(room, sizeof *table);
    if (table == NULL) return FAIL_MEMORY();
    for (size_t i = 0; i < self->deleted_room; i++)
        if (self->deleted_pages[i].page != NULL)
            *find_page(table, room, self->deleted_pages[i].page) = self->deleted_pages[i];
    znear_free(self->deleted_pages);
    self->deleted_pages = table;
    self->deleted_room = room;
    return ZNEAR_OK;
}

static znear_status note_deleted(preview *self, point_ref point) {
    if (4 * self->deleted_count >= 3 * self->deleted_room) TRY(grow_deleted(self));
    deleted_page *entry = find_page(self->deleted_pages, self->deleted_room, ref_page(point));
    self->deleted_count += entry->page == NULL;
    entry->page = ref_page(point);
    entry->slots |= 1U << ref_slot(point);
    return ZNEAR_OK;
}

/* ---- Ids that are to be written ---- */

typedef struct written_row {
    id_key id;
    value newer; /* the number that its `if_newer` compared; ZNEAR_NULL if there is none */
    bool gone;   /* a later row deletes it, or it is written already expired */
} written_row;

/* The entry that has the row's place in `written` plus one, or 0 if the id has none. */
static uint32_t *find_place(const preview *self, const id_key *id) {
    const written_row *rows = self->written.data;
    size_t at = id->hash & (self->place_count - 1);
    for (; self->places[at] != 0; at = (at + 1) & (self->place_count - 1)) {
        const id_key *other = &rows[self->places[at] - 1].id;
        if (other->fingerprint == id->fingerprint && text_equal(other->text, id->text)) break;
    }
    return &self->places[at];
}

static znear_status reserve_written(preview *self, size_t more_rows) {
    size_t most = self->written_count + more_rows;
    TRY(buffer_reserve(&self->written, most, sizeof(written_row)));
    if (2 * most < self->place_count) return ZNEAR_OK;
    size_t count = 1024;
    while (count < 4 * most) count *= 2;
    uint32_t *places = znear_calloc(count, sizeof *places);
    if (places == NULL) return FAIL_MEMORY();
    znear_free(self->places);
    self->places = places;
    self->place_count = count;
    for (uint32_t row = 0; row < self->written_count; row++)
        *find_place(self, &((const written_row *)self->written.data)[row].id) = row + 1;
    return ZNEAR_OK;
}

/* ---- Rows ---- */

typedef struct previewer {
    preview *preview;
    resolved_change current;
    conditions conditions;
    znear_outcome *outcome;
    uint8_t *row_statuses; /* of the current change; may be NULL */
} previewer;

static value newer_number(const resolved_change *current, size_t row) {
    if (current->newer == NO_COLUMN || !column_has(&current->change->columns[current->newer], row)) return (value){0};
    int target = current->targets[current->newer];
    znear_type type = field_type(current->view->fields, target);
    if (type == ZNEAR_TEXT) return (value){0};
    return (value){row_number(current, (size_t)current->newer, row), (uint8_t)target, (uint8_t)type};
}

/* As row_check_conditions(), for a point that an earlier row leaves in the index. */
static znear_fate check_after_earlier_row(previewer *self, size_t row, const written_row *earlier) {
    const resolved_change *current = &self->current;
    if (current->change->if_absent) return ZNEAR_SKIPPED;
    self->preview->unknown |= current->where->count > 0 || current->change->if_at != NULL;
    if (current->newer == NO_COLUMN) return ZNEAR_APPLIED;
    value own = newer_number(current, row);
    self->preview->unknown |=
        own.type == ZNEAR_NULL || own.type != earlier->newer.type || own.column != earlier->newer.column;
    return number_is_greater(own, earlier->newer) ? ZNEAR_APPLIED : ZNEAR_SKIPPED;
}

static point_ref find_unexpired(const previewer *self, const id_key *id) {
    const resolved_change *current = &self->current;
    point_ref stored = view_find(current->view, id);
    if (stored == NULL || is_deleted(self->preview, stored)) return NULL;
    return current->view->fields->expiring && point_has_expired(current->view, stored, current->now) ? NULL : stored;
}

static void note_write(previewer *self, size_t row, const id_key *id, uint32_t *place) {
    const resolved_change *current = &self->current;
    preview *preview = self->preview;
    int64_t expiry = current->change->expires_at != NULL ? current->change->expires_at[row] : 0;
    if (*place == 0) *place = (uint32_t)++preview->written_count;
    ((written_row *)preview->written.data)[*place - 1] =
        (written_row){*id, newer_number(current, row), expiry != 0 && expiry <= current->now};
    if (!current->schema->text_ids) preview->next_id = id_after(preview->next_id, (uint64_t)id->fingerprint);
}

static znear_status preview_row(previewer *self, size_t row, const id_key *id) {
    const resolved_change *current = &self->current;
    uint32_t *place = find_place(self->preview, id);
    written_row *earlier = *place != 0 ? (written_row *)self->preview->written.data + *place - 1 : NULL;
    point_ref stored = earlier == NULL && !change_always_applies(current->change) ? find_unexpired(self, id) : NULL;
    znear_fate row_status = earlier != NULL && !earlier->gone ? check_after_earlier_row(self, row, earlier)
                                                              : row_check_conditions(current, row, stored);
    outcome_count(self->outcome, row_status);
    if (self->row_statuses != NULL) self->row_statuses[row] = (uint8_t)row_status;
    if (row_status != ZNEAR_APPLIED) return ZNEAR_OK;

    if (current->change->action != ZNEAR_DELETE)
        note_write(self, row, id, place);
    else if (earlier != NULL)
        earlier->gone = true;
    else
        return note_deleted(self->preview, stored);
    return ZNEAR_OK;
}

static znear_status preview_rows(previewer *self, const znear_change *change, znear_watch watch) {
    const resolved_change *current = &self->current;
    const store *store = current->view->store;
    change_resolve(&self->current, change, self->preview->next_id);
    TRY(conditions_bind(&self->conditions, &change->where));
    TRY(reserve_written(self->preview, change->action != ZNEAR_DELETE ? change->count : 0));
    for (size_t first = 0; first < change->count && !self->preview->unknown; first += MOST_PENDING) {
        id_key ids[MOST_PENDING];
        int count = (int)MIN(change->count - first, MOST_PENDING);
        TRY(watch_check(watch));
        for (int i = 0; i < count; i++) ids[i] = row_id(current, first + i);
        if (count > 1 && !change_always_applies(change)) store->writer->prefetch_ids(store->impl, ids, count);
        for (int i = 0; i < count; i++) TRY(preview_row(self, first + i, &ids[i]));
    }
    return ZNEAR_OK;
}

/* ---- Deletes by region and filter ---- */

typedef struct deleter {
    preview *preview;
    id_list *ids;
} deleter;

static znear_status delete_match(void *context, point_ref point, cell id) {
    deleter *self = context;
    if (is_deleted(self->preview, point)) return ZNEAR_OK;
    TRY(note_deleted(self->preview, point));
    return id_list_add(self->ids, id);
}

static znear_status preview_delete_where(previewer *self, const znear_change *change, znear_watch watch, id_list *ids) {
    self->preview->unknown |= self->preview->written_count > 0;
    if (self->preview->unknown) return ZNEAR_OK;
    const znear_view *view = self->current.view;
    match_visitor visitor = {delete_match, &(deleter){self->preview, ids}};
    size_t before = ids->count;
    search search;
    znear_status status = search_begin(&search, view, &change->where, self->current.now);
    search.watch = watch;
    for (size_t which = 0; which < regions_count(&change->regions) && status == ZNEAR_OK; which++)
        status = search_visit_live(&search, view, &change->regions, which, visitor);
    search_end(&search);
    self->outcome->applied += ids->count - before;
    return status;
}

/* ---- Batches ---- */

znear_status preview_batch(preview *preview, const znear_view *live, const znear_batch *batch, int64_t now,
                           znear_outcome *outcome, deletions *deleted) {
    previewer self; /* It is large, so only what is read first is set. */
    self.preview = preview;
    self.conditions = (conditions){view_scope(live)};
    self.current.view = (znear_view *)live;
    self.current.schema = view_schema(live);
    self.current.where = &self.conditions.filter;
    self.current.now = now;
    self.outcome = outcome;
    self.row_statuses = outcome->fates;
    preview->next_id = MAX(preview->next_id, live->next_id);

    znear_status status = ZNEAR_OK;
    bool gave_ids = false;
    bool lists = batch_deletes_where(batch);
    for (size_t i = 0; i < batch->count && status == ZNEAR_OK && !preview->unknown; i++) {
        const znear_change *change = &batch->changes[i];
        if (change_lacks_ids(change) && !gave_ids) outcome->first_id = preview->next_id;
        gave_ids |= change_lacks_ids(change);
        status = change->action == ZNEAR_DELETE_WHERE ? preview_delete_where(&self, change, batch->watch, &deleted->ids)
                                                      : preview_rows(&self, change, batch->watch);
        if (status == ZNEAR_OK && lists) status = deletions_end_change(deleted, i);
        if (self.row_statuses != NULL) self.row_statuses += change_rows(change);
    }
    conditions_end(&self.conditions);
    preview->unknown |= status != ZNEAR_OK;
    return status;
}

void preview_release(preview *self) {
    znear_free(self->written.data);
    znear_free(self->places);
    znear_free(self->deleted_pages);
    *self = (preview){0};
}
