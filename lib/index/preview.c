#include "index/preview.h"

#include "index/conditions.h"
#include "index/row.h"
#include "index/search.h"

/* ---- Stored points that are to be deleted ---- */

typedef struct doomed_page {
    const page *page; /* NULL in an empty entry */
    slot_set slots;
} doomed_page;

static doomed_page *find_page(doomed_page *table, size_t room, const page *page) {
    size_t at = hash_number((uintptr_t)page) & (room - 1);
    while (table[at].page != NULL && table[at].page != page) at = (at + 1) & (room - 1);
    return &table[at];
}

static bool is_doomed(const preview *self, point_ref point) {
    return self->doomed_count > 0 &&
           (find_page(self->doomed, self->doomed_room, ref_page(point))->slots >> ref_slot(point) & 1);
}

static znear_status grow_doomed(preview *self) {
    size_t room = MAX(2 * self->doomed_room, 64);
    doomed_page *table = znear_calloc(room, sizeof *table);
    if (table == NULL) return FAIL_MEMORY();
    for (size_t i = 0; i < self->doomed_room; i++)
        if (self->doomed[i].page != NULL) *find_page(table, room, self->doomed[i].page) = self->doomed[i];
    znear_free(self->doomed);
    self->doomed = table;
    self->doomed_room = room;
    return ZNEAR_OK;
}

static znear_status doom(preview *self, point_ref point) {
    if (4 * self->doomed_count >= 3 * self->doomed_room) TRY(grow_doomed(self));
    doomed_page *entry = find_page(self->doomed, self->doomed_room, ref_page(point));
    self->doomed_count += entry->page == NULL;
    entry->page = ref_page(point);
    entry->slots |= 1U << ref_slot(point);
    return ZNEAR_OK;
}

/* ---- Ids that are to be written ---- */

typedef struct written_row {
    sought_text id;
    value newer; /* the number that its `if_newer` compared; ZNEAR_NULL if there is none */
    bool gone;   /* a later row deletes it, or it is written already expired */
} written_row;

/* The entry that has the row's place in `written` plus one, or 0 if the id has none. */
static uint32_t *find_place(const preview *self, const sought_text *id) {
    const written_row *rows = self->written.data;
    size_t at = id->hash & (self->place_count - 1);
    for (; self->places[at] != 0; at = (at + 1) & (self->place_count - 1)) {
        const sought_text *other = &rows[self->places[at] - 1].id;
        if (other->mark == id->mark && text_equal(other->text, id->text)) break;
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
    uint8_t *fates; /* of the current change; may be NULL */
} previewer;

static value newer_number(const resolved_change *current, size_t row) {
    if (current->newer == NO_COLUMN || !column_has(&current->change->columns[current->newer], row)) return (value){0};
    int target = current->targets[current->newer];
    znear_type type = field_type(current->view->fields, target);
    if (type == ZNEAR_TEXT) return (value){0};
    return (value){row_number(current, (size_t)current->newer, row), (uint8_t)target, (uint8_t)type};
}

/* As row_judge(), for a point that an earlier row leaves in the index. */
static znear_fate judge_after(previewer *self, size_t row, const written_row *earlier) {
    const resolved_change *current = &self->current;
    if (current->change->if_absent) return ZNEAR_SKIPPED;
    self->preview->unknown |= current->where->count > 0;
    if (current->newer == NO_COLUMN) return ZNEAR_APPLIED;
    value own = newer_number(current, row);
    self->preview->unknown |=
        own.type == ZNEAR_NULL || own.type != earlier->newer.type || own.column != earlier->newer.column;
    return number_is_greater(own, earlier->newer) ? ZNEAR_APPLIED : ZNEAR_SKIPPED;
}

static point_ref find_unexpired(const previewer *self, const sought_text *id) {
    const resolved_change *current = &self->current;
    point_ref stored = view_find(current->view, id);
    if (stored == NULL || is_doomed(self->preview, stored)) return NULL;
    return current->view->fields->expiring && point_has_expired(stored, current->now) ? NULL : stored;
}

static void note_write(previewer *self, size_t row, const sought_text *id, uint32_t *place) {
    const resolved_change *current = &self->current;
    preview *preview = self->preview;
    int64_t expiry = current->change->expires_at != NULL ? current->change->expires_at[row] : 0;
    if (*place == 0) *place = (uint32_t)++preview->written_count;
    ((written_row *)preview->written.data)[*place - 1] =
        (written_row){*id, newer_number(current, row), expiry != 0 && expiry <= current->now};
    if (!current->schema->text_ids) preview->next_id = id_after(preview->next_id, (uint64_t)id->mark);
}

static znear_status preview_row(previewer *self, size_t row, const sought_text *id) {
    const resolved_change *current = &self->current;
    uint32_t *place = find_place(self->preview, id);
    written_row *earlier = *place != 0 ? (written_row *)self->preview->written.data + *place - 1 : NULL;
    point_ref stored = earlier == NULL && !change_always_applies(current->change) ? find_unexpired(self, id) : NULL;
    znear_fate fate =
        earlier != NULL && !earlier->gone ? judge_after(self, row, earlier) : row_judge(current, row, stored);
    outcome_count(self->outcome, fate);
    if (self->fates != NULL) self->fates[row] = (uint8_t)fate;
    if (fate != ZNEAR_APPLIED) return ZNEAR_OK;

    if (current->change->action != ZNEAR_DELETE)
        note_write(self, row, id, place);
    else if (earlier != NULL)
        earlier->gone = true;
    else
        return doom(self->preview, stored);
    return ZNEAR_OK;
}

static znear_status preview_rows(previewer *self, const znear_change *change, znear_watch watch) {
    const resolved_change *current = &self->current;
    const store *store = current->view->store;
    change_resolve(&self->current, change, self->preview->next_id);
    TRY(conditions_bind(&self->conditions, &change->where));
    TRY(reserve_written(self->preview, change->action != ZNEAR_DELETE ? change->count : 0));
    for (size_t first = 0; first < change->count && !self->preview->unknown; first += MOST_PENDING) {
        sought_text ids[MOST_PENDING];
        int count = (int)MIN(change->count - first, MOST_PENDING);
        TRY(watch_check(watch));
        for (int i = 0; i < count; i++) ids[i] = row_id(current, first + i);
        if (count > 1 && !change_always_applies(change)) store->writer->prefetch_ids(store->structure, ids, count);
        for (int i = 0; i < count; i++) TRY(preview_row(self, first + i, &ids[i]));
    }
    return ZNEAR_OK;
}

/* ---- Deletes by region and filter ---- */

typedef struct deleter {
    preview *preview;
    id_list *ids;
} deleter;

static znear_status doom_match(void *context, point_ref point, cell id) {
    deleter *self = context;
    if (is_doomed(self->preview, point)) return ZNEAR_OK;
    TRY(doom(self->preview, point));
    return id_list_add(self->ids, id);
}

static znear_status preview_delete_where(previewer *self, const znear_change *change, znear_watch watch, id_list *ids) {
    self->preview->unknown |= self->preview->written_count > 0;
    if (self->preview->unknown) return ZNEAR_OK;
    const znear_view *view = self->current.view;
    match_visitor visitor = {doom_match, &(deleter){self->preview, ids}};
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
    self.fates = outcome->fates;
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
        if (self.fates != NULL) self.fates += change_rows(change);
    }
    conditions_end(&self.conditions);
    preview->unknown |= status != ZNEAR_OK;
    return status;
}

void preview_release(preview *self) {
    znear_free(self->written.data);
    znear_free(self->places);
    znear_free(self->doomed);
    *self = (preview){0};
}
