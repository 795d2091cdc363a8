#include "index/apply.h"

#include "index/admit.h"
#include "index/renewal.h"
#include "index/search.h"
#include "space/locality.h"

/* One change, resolved against the schema. */
typedef struct applier {
    znear_view *view;
    const schema *schema;
    const znear_change *change;
    int64_t now;
    uint64_t first_id;                 /* for rows without ids */
    int16_t targets[ZNEAR_MAX_FIELDS]; /* the schema's column for each of the change's; may be NO_COLUMN */
    int newer;                         /* the change's column that must have grown, or NO_COLUMN */
    filter where;
} applier;

static sought_text row_id(const applier *self, size_t row) {
    if (!change_lacks_ids(self->change)) return id_seek(self->schema, self->change->ids, row);
    uint64_t id = self->first_id + row;
    return id_seek(self->schema, (znear_ids){.numbers = &id}, 0);
}

static cell row_number(const applier *self, size_t given, size_t row) {
    const znear_column *column = &self->change->columns[given];
    if (column->type == ZNEAR_DOUBLE) return cell_of_double(column->doubles[row]);
    bool real = schema_type(self->schema, self->targets[given]) == ZNEAR_DOUBLE;
    return real ? cell_of_double((double)column->ints[row]) : column->ints[row];
}

static bool row_is_newer(const applier *self, size_t row, point_ref stored) {
    const znear_column *column = &self->change->columns[self->newer];
    if (!column_has(column, row)) return false;
    int target = self->targets[self->newer];
    const cell *old = stored != NULL ? ref_cell(self->schema, stored, target) : NULL;
    if (old == NULL) return true;
    if (column->type == ZNEAR_TEXT) return text_compare(column->texts[row], cell_text(old)) > 0;
    cell new = row_number(self, self->newer, row);
    return schema_type(self->schema, target) == ZNEAR_DOUBLE ? cell_double(new) > cell_double(*old) : new > *old;
}

/* `stored` is NULL if no live point has the row's id. */
static znear_fate judge_row(const applier *self, size_t row, point_ref stored) {
    if (stored == NULL && self->change->action != ZNEAR_PUT) return ZNEAR_MISSING;
    if (stored != NULL && self->change->if_absent) return ZNEAR_SKIPPED;
    if (self->where.count > 0 && (stored == NULL || !filter_passes(&self->where, stored))) return ZNEAR_SKIPPED;
    return self->newer == NO_COLUMN || row_is_newer(self, row, stored) ? ZNEAR_APPLIED : ZNEAR_SKIPPED;
}

/* Retires the text fields of `was` that `is`, which may be NULL, does not keep. */
static void retire_texts(store *store, const record *was, const record *is) {
    const schema *schema = &store->ground.schema;
    for (int column = 0; column < schema->field_count; column++) {
        if (schema_type(schema, column) != ZNEAR_TEXT || !was->present[column]) continue;
        if (is == NULL || !is->present[column] || is->cells[column] != was->cells[column])
            cell_retire_text(&store->ground.heap, was->cells[column]);
    }
}

znear_status remove_point(znear_view *view, point_ref point) {
    store *store = view->store;
    TRY(store->writer->reserve(store->structure, 0));
    record was;
    page_read(&store->ground.schema, point, &was);
    if (UNLIKELY(view->renewal != NULL)) renewal_note(view->renewal, &was.id, store->ground.schema.text_ids);
    store->writer->remove(store->structure, point);
    retire_texts(store, &was, NULL);
    if (store->ground.schema.text_ids) cell_retire_text(&store->ground.heap, was.id);
    view->count--;
    return ZNEAR_OK;
}

static size_t row_text_cost(const applier *self, size_t row, const sought_text *id) {
    size_t cost = text_cost(id->text);
    for (size_t given = 0; given < self->change->column_count; given++) {
        const znear_column *column = &self->change->columns[given];
        if (column->type == ZNEAR_TEXT && column_has(column, row)) cost += text_cost(column->texts[row]);
    }
    return cost;
}

/* `was` is NULL for a new point. */
static void set_fields(const applier *self, size_t row, const record *was, record *is) {
    for (size_t given = 0; given < self->change->column_count; given++) {
        const znear_column *column = &self->change->columns[given];
        int target = self->targets[given];
        if (target == NO_COLUMN) continue;
        is->present[target] = column_has(column, row);
        if (!is->present[target]) continue;
        if (column->type == ZNEAR_TEXT) {
            sought_text text = text_seek(column->texts[row]);
            bool unchanged = was != NULL && was->present[target] && cell_holds_text(was->cells[target], &text);
            is->cells[target] = unchanged ? was->cells[target] : view_store_text(self->view, target, &text);
        } else {
            is->cells[target] = row_number(self, given, row);
        }
    }
}

static void set_expiry(const applier *self, size_t row, record *is) {
    const znear_change *change = self->change;
    if (!self->schema->expiring || !change_sets_expiry(change)) return;
    int column = schema_expiry_column(self->schema);
    is->cells[column] = change->expires_at != NULL ? change->expires_at[row] : self->now + change->ttl_ms;
    is->present[column] = is->cells[column] != 0;
}

/* Starts from the record that a put replaces, if any, or that an update changes. Draws on row_text_cost(). */
INLINE void make_record(const applier *self, size_t row, const sought_text *id, const record *was, record *is) {
    const schema *schema = self->schema;
    const znear_change *change = self->change;
    znear_view *view = self->view;
    if (change->action == ZNEAR_PUT) {
        for (int column = 0; column < schema->column_count; column++) is->present[column] = false;
        is->id = was != NULL ? was->id : schema->text_ids ? view_store_text(view, ID_COLUMN, id) : id->mark;
    }
    if (change->points != NULL) point_pack(schema, change->points + row * schema->dimension, is->point);
    set_fields(self, row, was, is);
    set_expiry(self, row, is);
    view->count += was == NULL;
    if (!schema->text_ids) view->next_id = id_after(view->next_id, (uint64_t)is->id);
}

/* `stored` is the point with this id, live or expired, or NULL. */
static znear_status write_point(const applier *self, size_t row, const sought_text *id, point_ref stored) {
    const schema *schema = self->schema;
    znear_view *view = self->view;
    store *store = view->store;
    TRY(store->writer->reserve(store->structure, row_text_cost(self, row, id)));
    record was, is;
    if (stored != NULL) page_read(schema, stored, &was);
    if (self->change->action == ZNEAR_UPDATE) page_read(schema, stored, &is);
    make_record(self, row, id, stored != NULL ? &was : NULL, &is);
    if (UNLIKELY(view->renewal != NULL)) renewal_note(view->renewal, &is.id, schema->text_ids);
    store->writer->put(store->structure, stored, &is);
    if (stored != NULL) retire_texts(store, &was, &is);
    return ZNEAR_OK;
}

static znear_status apply_row(const applier *self, size_t row, const sought_text *id, znear_outcome *outcome,
                              uint8_t *fates) {
    bool expired;
    const double *points = self->change->points;
    point_ref stored =
        view_find(self->view, id, points != NULL ? points + row * self->schema->dimension : NULL, self->now, &expired);
    znear_fate fate = judge_row(self, row, expired ? NULL : stored);
    if (fate == ZNEAR_APPLIED)
        TRY(self->change->action == ZNEAR_DELETE ? remove_point(self->view, stored)
                                                 : write_point(self, row, id, stored));
    ++*(fate == ZNEAR_APPLIED ? &outcome->applied : fate == ZNEAR_SKIPPED ? &outcome->skipped : &outcome->missing);
    if (fates != NULL) fates[row] = (uint8_t)fate;
    return ZNEAR_OK;
}

/* Rows in Morton order find their blocks warm, but lie far apart themselves. */
static znear_status apply_rows(const applier *self, const uint32_t *order, bool warm, znear_outcome *outcome,
                               uint8_t *fates) {
    const store *store = self->view->store;
    const znear_change *change = self->change;
    size_t count = change->count, dimension = (size_t)self->schema->dimension;
    for (size_t first = 0; first < count; first += MOST_COMING) {
        coming_rows coming = {MIN(count - first, MOST_COMING), .stay = change->points == NULL};
        size_t rows[MOST_COMING];
        sought_text ids[MOST_COMING];
        for (size_t i = 0; i < coming.count; i++) {
            rows[i] = order != NULL ? order[first + i] : first + i;
            ids[i] = row_id(self, rows[i]), coming.id_hashes[i] = ids[i].hash;
            if (!warm && change->points != NULL) coming.destinations[i] = change->points + rows[i] * dimension;
            if (order == NULL) continue;
            size_t later = order[MIN(first + i + MOST_COMING, count - 1)];
            __builtin_prefetch(change->points + later * dimension);
            if (change->ids.numbers != NULL) __builtin_prefetch(change->ids.numbers + later);
        }
        store->writer->prefetch(store->structure, &coming);
        for (size_t i = 0; i < coming.count; i++) TRY(apply_row(self, rows[i], &ids[i], outcome, fates));
    }
    return ZNEAR_OK;
}

/* May wrongly say no, which costs only speed. */
static bool ids_are_distinct(const applier *self) {
    const znear_change *change = self->change;
    size_t rising = 1, size = 2 * change->count;
    while (change->ids.numbers != NULL && rising < change->count &&
           change->ids.numbers[rising - 1] < change->ids.numbers[rising])
        rising++;
    if (rising == change->count || change_lacks_ids(change)) return true;
    uint64_t *seen = calloc(size, sizeof *seen);
    bool distinct = seen != NULL;
    for (size_t row = 0; distinct && row < change->count; row++) {
        uint64_t hash = row_id(self, row).hash | 1;
        size_t at = (hash >> 32) * size >> 32;
        while (seen[at] != 0 && seen[at] != hash) at = at + 1 == size ? 0 : at + 1;
        distinct = seen[at] == 0;
        seen[at] = hash;
    }
    free(seen);
    return distinct;
}

typedef struct shipped_change {
    shipment shipment;
    const applier *applier;
} shipped_change;

static znear_status read_shipped(shipment *shipment, size_t row, record *record) {
    const applier *self = ((shipped_change *)shipment)->applier;
    sought_text id = row_id(self, row);
    TRY(heap_reserve(&self->view->store->ground.heap, row_text_cost(self, row, &id)));
    make_record(self, row, &id, NULL, record);
    return ZNEAR_OK;
}

/* A large put into an empty index may be built whole. */
static znear_status try_to_fill(const applier *self, znear_outcome *outcome, uint8_t *fates, bool *taken) {
    const znear_change *change = self->change;
    const store *store = self->view->store;
    *taken = store->writer->fill != NULL && self->view->count == 0 && change->action == ZNEAR_PUT &&
             change->count >= LOCALITY_MIN_POINTS && change->count <= INT32_MAX && self->where.count == 0 &&
             self->newer == NO_COLUMN && ids_are_distinct(self);
    shipped_change rows = {{change->points, change->ids.numbers, change->count, read_shipped}, self};
    if (*taken) TRY(store->writer->fill(store->structure, &rows.shipment, taken));
    if (*taken) outcome->applied += change->count;
    if (*taken && fates != NULL) memset(fates, ZNEAR_APPLIED, change->count);
    return ZNEAR_OK;
}

/* Rows with distinct ids commute, so a large change is applied in Morton order, where each row finds its blocks warm.
 */
static znear_status apply_many(const applier *self, znear_outcome *outcome, uint8_t *fates) {
    const znear_change *change = self->change;
    const store *store = self->view->store;
    uint32_t *order = NULL;
    if (change->action == ZNEAR_PUT && change->count > self->view->count)
        TRY(store->writer->expect(store->structure, change->count - self->view->count));
    bool filled;
    TRY(try_to_fill(self, outcome, fates, &filled));
    if (filled) return ZNEAR_OK;
    bool sortable =
        change->points != NULL && locality_pays(self->schema->dimension, change->count) && change->count <= INT32_MAX;
    bool in_order = sortable && locality_is_good(change->points, self->schema->dimension, change->count);
    if (sortable && !in_order && ids_are_distinct(self))
        TRY(locality_order(change->points, self->schema->dimension, change->count, &order));
    bool dense = change->count > self->view->count / 32;
    znear_status status = apply_rows(self, order, dense && (in_order || order != NULL), outcome, fates);
    free(order);
    return status;
}

/* Removes the points whose ids a search listed. An id's text lives as long as its point, so each is good when used. */
static znear_status remove_listed(znear_view *view, const cell *ids, size_t count, size_t *removed) {
    for (size_t i = 0; i < count; i++) {
        sought_text id = id_seek_stored(view_schema(view), &ids[i]);
        TRY(remove_point(view, view->store->writer->find(view->store->structure, &id, NULL)));
        ++*removed;
    }
    return ZNEAR_OK;
}

static znear_status remove_matches(znear_view *view, search *search, const znear_regions *regions, size_t most,
                                   size_t *removed) {
    buffer ids = {0};
    znear_status status = ZNEAR_OK;
    for (size_t which = 0; which < regions_count(regions) && status == ZNEAR_OK; which++) {
        region region;
        size_t count = 0;
        region_init(&region, view_space(view), regions, which);
        status = search_list_ids(search, &region, most, &ids, &count);
        if (status == ZNEAR_OK) status = remove_listed(view, ids.data, count, removed);
        view_refresh(view);
    }
    free(ids.data);
    return status;
}

static znear_status delete_where(znear_view *view, const znear_change *change, int64_t now, size_t *removed) {
    search search;
    view_refresh(view);
    znear_status status = search_begin(&search, view, &change->where, now);
    if (status == ZNEAR_OK) status = remove_matches(view, &search, &change->regions, SIZE_MAX, removed);
    search_end(&search);
    return status;
}

znear_status reclaim_expired(znear_view *view, int64_t now, size_t most, size_t *reclaimed) {
    bool layered = view->store->ground.kind->base != NULL; /* Its next base leaves them out. */
    if (layered || !view_schema(view)->expiring || !view_has_expired(view, now)) return ZNEAR_OK;
    search search;
    search_begin_raw(&search, view);
    znear_status status = filter_require_expired(&search.filter, now);
    if (status == ZNEAR_OK) status = remove_matches(view, &search, &(znear_regions){0}, most, reclaimed);
    search_end(&search);
    return status;
}

znear_status apply_change(znear_view *view, const znear_change *change, int64_t now, znear_outcome *outcome,
                          uint8_t *fates) {
    if (change->action == ZNEAR_DELETE_WHERE) return delete_where(view, change, now, &outcome->applied);
    applier self;
    self.view = view, self.schema = view_schema(view), self.change = change, self.now = now;
    self.first_id = view->next_id, self.newer = NO_COLUMN;
    for (size_t given = 0; given < change->column_count; given++) {
        self.targets[given] = (int16_t)schema_find(self.schema, change->columns[given].name);
        if (text_equal(change->columns[given].name, change->if_newer)) self.newer = (int)given;
    }
    znear_status status = filter_compile(&self.where, self.schema, view_space(view)->kernels, &change->where);
    if (status == ZNEAR_OK && change->count == 1) {
        sought_text id = row_id(&self, 0);
        status = apply_row(&self, 0, &id, outcome, fates);
    } else if (status == ZNEAR_OK) {
        status = apply_many(&self, outcome, fates);
    }
    if (self.where.terms.data != NULL) filter_destroy(&self.where);
    return status;
}
