#include "index/apply.h"

#include "index/conditions.h"
#include "index/renewal.h"
#include "index/row.h"
#include "index/search.h"
#include "space/locality.h"

/* One batch being applied. */
typedef struct applier {
    resolved_change current;
    znear_outcome *outcome;
    uint8_t *fates; /* of the current change; may be NULL */
    conditions conditions;
    int pending_count, pending_taken;
    pending_row pending[MOST_PENDING];
} applier;

/* ---- Rows ---- */

static void retire_texts(znear_view *view, const spent_texts *spent) {
    for (int i = 0; i < spent->count; i++) cell_retire_text(&view->store->ground.heap, spent->cells[i]);
}

znear_status remove_point(znear_view *view, point_ref point) {
    store *store = view->store;
    const schema *schema = view_schema(view);
    TRY(store->writer->reserve(store->structure, (heap_cost){0}));
    cell id = *ref_id(point, schema->width);
    value values[MAX_COLUMNS];
    spent_texts spent;
    spent.count = 0;
    for (int i = 0, count = ref_read_values(point, values); i < count; i++) note_spent(&spent, values[i]);
    if (UNLIKELY(view->renewal != NULL)) renewal_note(view->renewal, &id, schema->text_ids);
    store->writer->remove(store->structure, point);
    retire_texts(view, &spent);
    if (schema->text_ids) cell_retire_text(&store->ground.heap, id);
    view->count--;
    return ZNEAR_OK;
}

/* `stored` is the point with the row's id, live or expired, or NULL. */
INLINE znear_status write_point(const resolved_change *self, size_t row, const pending_row *pending, point_ref stored) {
    znear_view *view = self->view;
    store *store = view->store;
    TRY(store->writer->reserve(store->structure, row_text_cost(self, row, &pending->id)));
    record made;
    spent_texts spent;
    row_make_record(self, row, &pending->id, stored, &made, &spent);
    made.pending = pending;
    if (UNLIKELY(view->renewal != NULL)) renewal_note(view->renewal, &made.id, self->schema->text_ids);
    store->writer->put(store->structure, stored, &made);
    retire_texts(view, &spent);
    return ZNEAR_OK;
}

static znear_status apply_row(applier *self, size_t row, const pending_row *pending) {
    const resolved_change *current = &self->current;
    znear_outcome *outcome = self->outcome;
    point_ref stored = view_find(current->view, &pending->id);
    bool expired = stored != NULL && current->view->fields->expiring && point_has_expired(stored, current->now);
    znear_fate fate = row_judge(current, row, expired ? NULL : stored);
    if (fate == ZNEAR_APPLIED)
        TRY(pending->removes ? remove_point(current->view, stored) : write_point(current, row, pending, stored));
    ++*(fate == ZNEAR_APPLIED ? &outcome->applied : fate == ZNEAR_SKIPPED ? &outcome->skipped : &outcome->missing);
    if (self->fates != NULL) self->fates[row] = (uint8_t)fate;
    return ZNEAR_OK;
}

/* ---- Changes of many rows ---- */

INLINE void prefetch_row(const znear_change *change, size_t dimension, size_t row) {
    prefetch(change->points + row * dimension);
    prefetch(change->points + (row + 1) * dimension - 1);
    if (change->ids.numbers != NULL) prefetch(change->ids.numbers + row);
    if (change->ids.texts != NULL) prefetch(change->ids.texts + row);
    for (size_t i = 0; i < MIN(change->column_count, 8); i++) {
        const znear_column *column = &change->columns[i];
        if (column->type == ZNEAR_INT) prefetch(column->ints + row);
        if (column->type == ZNEAR_DOUBLE) prefetch(column->doubles + row);
        if (column->type == ZNEAR_TEXT) prefetch(column->texts + row);
    }
}

/* `order` is NULL for the order given. */
static znear_status apply_rows(applier *self, const uint32_t *order) {
    const resolved_change *current = &self->current;
    const znear_change *change = current->change;
    const store *store = current->view->store;
    for (size_t first = 0; first < change->count; first += MOST_PENDING) {
        int count = (int)MIN(change->count - first, MOST_PENDING);
        size_t rows[MOST_PENDING];
        for (int i = 0; i < count; i++) {
            rows[i] = order != NULL ? order[first + i] : first + i;
            pending_row_init(&self->pending[i], current->schema, change, rows[i], row_id(current, rows[i]));
            if (change->action == ZNEAR_UPDATE) self->pending[i].columns = &current->columns;
            if (order != NULL && first + i + MOST_PENDING < change->count)
                prefetch_row(change, (size_t)current->schema->dimension, order[first + i + MOST_PENDING]);
        }
        store->writer->prefetch(store->structure, self->pending, count);
        for (int i = 0; i < count; i++) TRY(apply_row(self, rows[i], &self->pending[i]));
    }
    return ZNEAR_OK;
}

/* May wrongly say no, which costs only speed. */
static bool ids_are_distinct(const resolved_change *self) {
    enum { AHEAD = 16 };

    const znear_change *change = self->change;
    size_t rising = 1, size = 2 * change->count;
    while (change->ids.numbers != NULL && rising < change->count &&
           change->ids.numbers[rising - 1] < change->ids.numbers[rising])
        rising++;
    if (rising == change->count || change_lacks_ids(change)) return true;
    uint64_t *seen = allocate_large(size * sizeof *seen), hashes[AHEAD];
    bool distinct = seen != NULL;
    if (distinct) memset(seen, 0, size * sizeof *seen);
    for (size_t row = 0; distinct && row < change->count + AHEAD; row++) {
        uint64_t *hash = &hashes[row % AHEAD];
        if (row >= AHEAD) {
            size_t at = (*hash >> 32) * size >> 32;
            while (seen[at] != 0 && seen[at] != *hash) at = at + 1 == size ? 0 : at + 1;
            distinct = seen[at] == 0;
            seen[at] = *hash;
        }
        if (row >= change->count) continue;
        *hash = row_id(self, row).hash | 1;
        prefetch(&seen[(*hash >> 32) * size >> 32]);
    }
    free_large(seen, size * sizeof *seen);
    return distinct;
}

typedef struct shipped_change {
    shipment shipment;
    const resolved_change *rows;
} shipped_change;

static void prefetch_shipped(const shipment *shipment, const uint32_t *rows, size_t count) {
    const resolved_change *self = ((const shipped_change *)shipment)->rows;
    for (size_t i = 0; i < count; i++) prefetch_row(self->change, (size_t)self->schema->dimension, rows[i]);
}

static znear_status read_shipped(shipment *shipment, size_t row, record *whole) {
    const resolved_change *self = ((shipped_change *)shipment)->rows;
    sought_text id = row_id(self, row);
    spent_texts none;
    if (self->has_text || self->schema->text_ids)
        TRY(heap_reserve(&self->view->store->ground.heap, row_text_cost(self, row, &id)));
    row_make_record(self, row, &id, NULL, whole, &none);
    whole->pending = NULL;
    return ZNEAR_OK;
}

/* A large put into an empty index may be built whole. */
static znear_status try_to_fill(applier *self, bool *taken) {
    const resolved_change *current = &self->current;
    const znear_change *change = current->change;
    const store *store = current->view->store;
    *taken = store->writer->fill != NULL && current->view->count == 0 && change->action == ZNEAR_PUT &&
             change->count >= LOCALITY_MIN_POINTS && change->count <= INT32_MAX && current->where->count == 0 &&
             current->newer == NO_COLUMN && ids_are_distinct(current);
    if (!*taken) return ZNEAR_OK;
    shipped_change rows = {
        {.points = change->points,
         .count = change->count,
         .bare = change->column_count == 0 && !change_sets_expiry(change) && !current->schema->text_ids,
         .ids = change->ids.numbers,
         .first_id = current->first_id,
         .prefetch = prefetch_shipped,
         .read = read_shipped},
        current};
    TRY(store->writer->fill(store->structure, &rows.shipment, taken));
    if (!*taken) return ZNEAR_OK;
    uint64_t next_id = current->view->next_id;
    for (size_t row = 0; rows.shipment.bare && row < change->count; row++)
        next_id = id_after(next_id, shipped_id(&rows.shipment, row));
    current->view->next_id = next_id;
    current->view->count = change->count;
    self->outcome->applied += change->count;
    if (self->fates != NULL) memset(self->fates, ZNEAR_APPLIED, change->count);
    return ZNEAR_OK;
}

/* Rows with distinct ids commute. So a change with several rows to a leaf is applied in Morton order, where they find
 * it warm. */
static znear_status apply_many(applier *self) {
    const resolved_change *current = &self->current;
    const znear_change *change = current->change;
    const store *store = current->view->store;
    size_t stored = current->view->count;
    int dimension = current->schema->dimension;
    if (change->action == ZNEAR_PUT && change->count > stored)
        TRY(store->writer->expect(store->structure, change->count - stored));
    bool filled;
    TRY(try_to_fill(self, &filled));
    if (filled) return ZNEAR_OK;
    uint32_t *order = NULL;
    if (change->points != NULL && locality_pays(dimension, change->count) && change->count <= INT32_MAX &&
        change->count > stored / 32 && !locality_is_good(change->points, dimension, change->count) &&
        ids_are_distinct(current))
        TRY(locality_order(change->points, dimension, change->count, &order));
    znear_status status = apply_rows(self, order);
    free(order);
    return status;
}

/* ---- Deletes by region and filter ---- */

/* Removes the points whose ids a search listed. An id's text lives as long as its point, so each is good when used. */
static znear_status remove_listed(applier *self, const cell *ids, size_t count) {
    znear_view *view = self->current.view;
    for (size_t first = 0; first < count; first += MOST_PENDING) {
        int some = (int)MIN(count - first, MOST_PENDING);
        for (int i = 0; i < some; i++) {
            pending_row_of_id(&self->pending[i], id_seek_stored(view_schema(view), &ids[first + i]));
            self->pending[i].removes = true;
        }
        view_writer(view)->prefetch(view->store->structure, self->pending, some);
        for (int i = 0; i < some; i++) TRY(remove_point(view, view_find(view, &self->pending[i].id)));
        self->outcome->applied += some;
    }
    return ZNEAR_OK;
}

static znear_status delete_where(applier *self, const znear_change *change) {
    znear_view *view = self->current.view;
    search search;
    buffer ids = {0};
    view_refresh(view);
    znear_status status = search_begin(&search, view, &change->where, self->current.now);
    for (size_t which = 0; which < regions_count(&change->regions) && status == ZNEAR_OK; which++) {
        region region;
        size_t count = 0;
        region_init(&region, view_space(view), &change->regions, which);
        status = search_try_ids(&search, view, 1);
        if (status == ZNEAR_OK) status = search_list_ids(&search, &region, &ids, &count);
        search_unlist(&search);
        if (status == ZNEAR_OK) status = remove_listed(self, ids.data, count);
        view_refresh(view);
    }
    free(ids.data);
    search_end(&search);
    return status;
}

/* ---- Batches ---- */

static znear_status resolve(applier *self, const znear_change *change) {
    resolved_change *current = &self->current;
    znear_view *view = current->view;
    current->change = change;
    current->first_id = view->next_id;
    current->newer = NO_COLUMN;
    current->has_text = false;
    current->columns.count = 0;
    for (size_t given = 0; given < change->column_count; given++) {
        int target = field_find(view->fields, change->columns[given].name);
        current->targets[given] = (int16_t)target;
        if (text_equal(change->columns[given].name, change->if_newer)) current->newer = (int)given;
        if (target == NO_COLUMN) continue;
        current->columns.numbers[current->columns.count++] = (uint8_t)target;
        if (field_type(view->fields, target) != ZNEAR_TEXT) continue;
        current->has_text = true;
        TRY(view_prepare_text(view, target));
    }
    return conditions_bind(&self->conditions, &change->where);
}

/* Such changes are fetched ahead together with their neighbours in the batch. */
static bool is_small(const znear_change *change) {
    return change->count <= MOST_PENDING / 8 && change->action != ZNEAR_DELETE_WHERE && !change_lacks_ids(change);
}

static void prefetch_small_changes(applier *self, const znear_change *change, const znear_change *end) {
    const schema *schema = self->current.schema;
    const store *store = self->current.view->store;
    self->pending_count = self->pending_taken = 0;
    for (; change != end && is_small(change) && self->pending_count + change->count <= MOST_PENDING; change++)
        for (size_t row = 0; row < change->count; row++)
            pending_row_init(&self->pending[self->pending_count++], schema, change, row,
                             id_seek(schema, change->ids, row));
    if (self->pending_count > 0) store->writer->prefetch(store->structure, self->pending, self->pending_count);
}

static znear_status apply_change(applier *self, const znear_change *change, const znear_change *end) {
    if (change->action == ZNEAR_DELETE_WHERE) return delete_where(self, change);
    TRY(resolve(self, change));
    if (!is_small(change)) return apply_many(self);
    if (self->pending_taken == self->pending_count) prefetch_small_changes(self, change, end);
    for (size_t row = 0; row < change->count; row++) TRY(apply_row(self, row, &self->pending[self->pending_taken++]));
    return ZNEAR_OK;
}

znear_status apply_batch(znear_view *view, const znear_batch *batch, int64_t now, znear_outcome *outcome) {
    applier self; /* It is large, so only what is read first is set. */
    self.current.view = view;
    self.current.schema = view_schema(view);
    self.current.where = &self.conditions.filter;
    self.current.now = now;
    self.outcome = outcome;
    self.fates = outcome->fates;
    self.conditions = (conditions){view_scope(view)};
    self.conditions.scope.texts_may_come = true;
    self.pending_count = self.pending_taken = 0;

    znear_status status = ZNEAR_OK;
    bool gave_ids = false;
    const znear_change *end = batch->changes + batch->count;
    for (const znear_change *change = batch->changes; change != end && status == ZNEAR_OK; change++) {
        if (change_lacks_ids(change) && !gave_ids) outcome->first_id = view->next_id;
        gave_ids |= change_lacks_ids(change);
        status = apply_change(&self, change, end);
        if (self.fates != NULL) self.fates += change_rows(change);
    }
    conditions_end(&self.conditions);
    view_refresh(view);
    return status;
}
