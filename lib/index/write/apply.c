#include "index/write/apply.h"

#include "index/read/search.h"
#include "index/watch/hooks.h"
#include "index/write/bare_put.h"
#include "index/write/conditions.h"
#include "index/write/dirty_ids.h"
#include "index/write/format_1_balls.h"
#include "index/write/row.h"
#include "index/zones/write.h"
#include "space/locality.h"

/* One batch being applied. */
typedef struct applier {
    resolved_change current;
    znear_outcome *outcome;
    apply_options options; /* whose `decided` is that of the current change */
    uint8_t *row_statuses; /* of the current change; may be NULL */
    znear_watch watch;
    size_t reserved; /* for cow_limit_growth() */
    conditions conditions;
    int pending_count, pending_taken;
    pending_row pending[MOST_PENDING];
} applier;

/* ---- Rows ---- */

znear_status remove_point(znear_view *view, point_ref point, bool keeps_id) {
    store *store = view->store;
    const schema *schema = view_schema(view);
    TRY(store->writer->reserve(store->impl, (arena_cost){0}));
    if (UNLIKELY(view_is_zone_set(view))) TRY(zone_remove(view, point));
    cell id = *ref_id(point, schema->width);
    value values[MAX_COLUMNS];
    replaced_texts old_texts;
    old_texts.count = 0;
    for (int i = 0, count = ref_read_values(view_values(view, point), values); i < count; i++)
        note_replaced(&old_texts, values[i]);
    if (UNLIKELY(view->dirty != NULL)) dirty_ids_add(view->dirty, &id, schema->text_ids);
    store->writer->remove(store->impl, point);
    retire_texts(view, &old_texts);
    if (schema->text_ids && cell_is_long(id))
        (keeps_id ? cow_retire_at_end : cow_retire)(&store->context.arena, &cell_long_text(id)->object);
    assert(view->count > 0);
    view->count--;
    return ZNEAR_OK;
}

/* `stored` is the point with the row's id, live or expired, or NULL. */
INLINE znear_status write_point(const resolved_change *self, size_t row, const pending_row *pending, point_ref stored,
                                bool expired, watch_set *watches) {
    znear_view *view = self->view;
    store *store = view->store;
    TRY(store->writer->reserve(store->impl, row_text_cost(self, row, &pending->id)));
    fence *zone = NULL;
    if (UNLIKELY(view_is_zone_set(view))) TRY(zone_prepare(self, row, &pending->id, &zone));
    record made;
    replaced_texts old_texts;
    row_make_record(self, row, &pending->id, stored, &made, &old_texts);
    if (UNLIKELY(watches != NULL)) watches_before_write(watches, &pending->id, stored, &made);
    if (UNLIKELY(zone != NULL)) zone_put(view, zone, stored, &made);
    if (stored != NULL && (expired || self->change->action == ZNEAR_PUT))
        unset_the_rest(view_values(view, stored), &made, &old_texts);
    made.pending = pending;
    if (UNLIKELY(view->dirty != NULL)) dirty_ids_add(view->dirty, &made.id, self->schema->text_ids);
    view_put(view, stored, &made);
    retire_texts(view, &old_texts);
    if (UNLIKELY(watches != NULL)) watches_after_write(watches, &pending->id, &made);
    return ZNEAR_OK;
}

INLINE znear_status delete_point(const applier *self, const id_key *id, point_ref point, bool keeps_id) {
    znear_view *view = self->current.view;
    if (UNLIKELY(self->options.watches != NULL)) {
        TRY(view_writer(view)->reserve(view->store->impl, (arena_cost){0}));
        if (view_is_zone_set(view)) TRY(zone_grid_reserve(view->store));
        watches_before_removal(self->options.watches, id, point);
    }
    return remove_point(view, point, keeps_id);
}

INLINE void prefetch_pending(applier *self, int count) {
    const store *store = self->current.view->store;
    store->writer->prefetch(store->impl, self->pending, count);
    if (UNLIKELY(self->options.watches != NULL)) watches_prefetch(self->options.watches, self->pending, count);
}

static znear_status apply_row(applier *self, size_t row, const pending_row *pending) {
    const resolved_change *current = &self->current;
    point_ref stored = view_find(current->view, &pending->id);
    bool expired =
        stored != NULL && current->view->fields->expiring && point_has_expired(current->view, stored, current->now);
    const uint8_t *decided = self->options.decided;
    znear_fate row_status =
        UNLIKELY(decided != NULL) ? decided[row] : row_check_conditions(current, row, expired ? NULL : stored);
    if (UNLIKELY(self->options.met_doubles != NULL) && row_status == ZNEAR_APPLIED &&
        !rows_are_floats(current->change, current->schema, row, 1)) {
        *self->options.met_doubles = true;
        return FAIL_STOPPED();
    }
    if (row_status == ZNEAR_APPLIED)
        TRY(pending->removes ? delete_point(self, &pending->id, stored, false)
                             : write_point(current, row, pending, stored, expired, self->options.watches));
    outcome_count(self->outcome, row_status);
    if (self->row_statuses != NULL) self->row_statuses[row] = (uint8_t)row_status;
    return ZNEAR_OK;
}

/* Comes before each run of rows that are fetched together. */
INLINE znear_status pause_between_rows(applier *self) {
    cow_arena *arena = &self->current.view->store->context.arena;
    if (self->options.compacts && UNLIKELY(cow_reserved(arena) != self->reserved))
        cow_limit_growth(arena, &self->reserved);
    return watch_check(self->watch);
}

/* ---- Changes of many rows ---- */

enum { PREFETCHED_COLUMNS = 8 };

INLINE void prefetch_row(const znear_change *change, size_t dimension, size_t row) {
    prefetch(change->points + row * dimension);
    prefetch(change->points + (row + 1) * dimension - 1);
    if (change->ids.numbers != NULL) prefetch(change->ids.numbers + row);
    if (change->ids.texts != NULL) prefetch(change->ids.texts + row);
    if (change->expires_at != NULL) prefetch(change->expires_at + row);
    for (size_t i = 0; i < MIN(change->column_count, PREFETCHED_COLUMNS); i++) {
        const znear_column *column = &change->columns[i];
        if (column->type == ZNEAR_INT) prefetch(column->ints + row);
        if (column->type == ZNEAR_DOUBLE) prefetch(column->doubles + row);
        if (column->type == ZNEAR_TEXT) prefetch(column->texts + row);
    }
}

INLINE void prefetch_ends(znear_text text) {
    prefetch(text.bytes);
    prefetch_address((uintptr_t)text.bytes + text.size - 1);
}

/* Follows prefetch_row(), once that has had time to arrive. */
INLINE void prefetch_row_texts(const znear_change *change, size_t row) {
    if (change->ids.texts != NULL) prefetch_ends(change->ids.texts[row]);
    for (size_t i = 0; i < MIN(change->column_count, PREFETCHED_COLUMNS); i++)
        if (change->columns[i].type == ZNEAR_TEXT) prefetch_ends(change->columns[i].texts[row]);
}

/* Inserts the new ones among some bare rows, and leaves the others in the list. `consecutive` rows need no copy. */
static znear_status insert_new_rows(applier *self, size_t *rows, int *count, bool consecutive) {
    const resolved_change *current = &self->current;
    const znear_change *change = current->change;
    int dimension = current->schema->dimension, given = *count;
    double points[MOST_PENDING * MAX_DIMS];
    uint64_t ids[MOST_PENDING], inserted;
    for (int i = 0; i < given; i++)
        ids[i] = change->ids.numbers != NULL ? change->ids.numbers[rows[i]] : current->first_id + rows[i];
    for (ptrdiff_t i = 0; !consecutive && i < given; i++)
        copy_words(points + i * dimension, change->points + rows[i] * dimension, dimension);
    znear_status status = insert_bare_rows(current->view, consecutive ? change->points + rows[0] * dimension : points,
                                           ids, given, &inserted);
    for (uint64_t rest = inserted; self->row_statuses != NULL && rest != 0; rest &= rest - 1)
        self->row_statuses[rows[__builtin_ctzll(rest)]] = ZNEAR_APPLIED;
    *count = 0;
    for (uint64_t rest = ~inserted & UINT64_MAX >> (64 - given); rest != 0; rest &= rest - 1)
        rows[(*count)++] = rows[__builtin_ctzll(rest)];
    self->outcome->applied += (size_t)(given - *count);
    return status;
}

static znear_status apply_group(applier *self, const size_t *rows, int count) {
    const resolved_change *current = &self->current;
    const znear_change *change = current->change;
    for (int i = 0; i < count; i++) {
        pending_row_init(&self->pending[i], current->schema, change, rows[i], row_id(current, rows[i]));
        if (change->action == ZNEAR_UPDATE || change->action == ZNEAR_UPSERT)
            self->pending[i].columns = &current->columns;
    }
    prefetch_pending(self, count);
    for (int i = 0; i < count; i++) TRY(apply_row(self, rows[i], &self->pending[i]));
    return ZNEAR_OK;
}

static bool rows_may_go_bare(const applier *self) {
    return self->options.decided == NULL && self->options.watches == NULL &&
           takes_bare_rows(self->current.view, self->current.change);
}

/* `order` is NULL for the order given. */
static znear_status apply_rows(applier *self, const uint32_t *order) {
    const znear_change *change = self->current.change;
    bool bare = rows_may_go_bare(self);
    for (size_t first = 0; first < change->count; first += MOST_PENDING) {
        int count = (int)MIN(change->count - first, MOST_PENDING);
        size_t rows[MOST_PENDING];
        TRY(pause_between_rows(self));
        for (int i = 0; i < count; i++) {
            rows[i] = order != NULL ? order[first + i] : first + i;
            if (order != NULL) prefetch_row_texts(change, rows[i]);
            if (order != NULL && first + i + MOST_PENDING < change->count)
                prefetch_row(change, (size_t)self->current.schema->dimension, order[first + i + MOST_PENDING]);
        }
        if (bare) TRY(insert_new_rows(self, rows, &count, order == NULL));
        if (count > 0) TRY(apply_group(self, rows, count));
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
    uint32_t *seen = allocate_large(size * sizeof *seen); /* each hash's low half, where its high half says */
    uint64_t hashes[AHEAD];
    bool distinct = seen != NULL;
    if (distinct) memset(seen, 0, size * sizeof *seen);
    for (size_t row = 0; distinct && row < change->count + AHEAD; row++) {
        uint64_t *hash = &hashes[row % AHEAD];
        if (row >= AHEAD) {
            size_t at = (*hash >> 32) * size >> 32;
            while (seen[at] != 0 && seen[at] != (uint32_t)*hash) at = at + 1 == size ? 0 : at + 1;
            distinct = seen[at] == 0;
            seen[at] = (uint32_t)*hash;
        }
        if (row >= change->count) continue;
        *hash = row_id(self, row).hash | 1;
        prefetch(&seen[(*hash >> 32) * size >> 32]);
    }
    znear_free(seen);
    return distinct;
}

typedef struct bulk_change {
    bulk_input input;
    const resolved_change *rows;
} bulk_change;

static void prefetch_bulk_rows(const bulk_input *input, size_t soon, size_t later) {
    const resolved_change *self = ((const bulk_change *)input)->rows;
    prefetch_row_texts(self->change, soon);
    prefetch_row(self->change, (size_t)self->schema->dimension, later);
}

static znear_status read_bulk_row(bulk_input *input, size_t row, record *whole) {
    const resolved_change *self = ((bulk_change *)input)->rows;
    id_key id = row_id(self, row);
    replaced_texts none;
    if (self->has_text || self->schema->text_ids)
        TRY(cow_reserve(&self->view->store->context.arena, row_text_cost(self, row, &id)));
    row_make_record(self, row, &id, NULL, whole, &none);
    whole->pending = NULL;
    return ZNEAR_OK;
}

bool may_bulk_load(const znear_view *view, size_t rows) {
    return view_writer(view)->fill != NULL && view->count == 0 && rows >= LOCALITY_MIN_POINTS;
}

static znear_status try_to_fill(applier *self, bool *taken) {
    const resolved_change *current = &self->current;
    const znear_change *change = current->change;
    const store *store = current->view->store;
    bool in_transaction = store->context.arena.old_below != 0;
    *taken = may_bulk_load(current->view, change->count) && in_transaction && znear_action_inserts(change->action) &&
             change->count <= INT32_MAX && current->where->count == 0 && change->points != NULL &&
             current->newer == NO_COLUMN && self->options.decided == NULL && self->options.watches == NULL &&
             ids_are_distinct(current);
    if (!*taken) return ZNEAR_OK;
    bulk_change rows = {{.points = change->points,
                         .count = change->count,
                         .bare = change_is_bare(current->schema, change),
                         .ids = change->ids.numbers,
                         .first_id = current->first_id,
                         .text_ids = current->schema->text_ids ? change->ids.texts : NULL,
                         .prefetch = prefetch_bulk_rows,
                         .read = read_bulk_row},
                        current};
    TRY(store->writer->fill(store->impl, &rows.input, taken));
    if (!*taken) return ZNEAR_OK;
    uint64_t next_id = current->view->next_id;
    size_t first = change_lacks_ids(change) ? change->count - 1 : 0; /* New ids rise. */
    for (size_t row = first; rows.input.bare && row < change->count; row++)
        next_id = id_after(next_id, bulk_input_id(&rows.input, row));
    current->view->next_id = next_id;
    current->view->count = change->count;
    self->outcome->applied += change->count;
    if (self->row_statuses != NULL) memset(self->row_statuses, ZNEAR_APPLIED, change->count);
    return ZNEAR_OK;
}

/* Rows with distinct ids commute. So a change with several rows for each leaf is applied in Morton order, in which they
 * find their leaf in the cache, unless all leaves are there anyway. */
static bool sorting_pays(const resolved_change *self) {
    enum { CACHED_BYTES = 12 << 20, BYTES_PER_ROW = 64 };

    const znear_change *change = self->change;
    int dimension = self->schema->dimension;
    return change->points != NULL && locality_pays(dimension, change->count) && change->count <= INT32_MAX &&
           change->count > self->view->count / 32 &&
           cow_used(&self->view->store->context.arena) + change->count * BYTES_PER_ROW > CACHED_BYTES &&
           !locality_is_good(change->points, dimension, change->count) && ids_are_distinct(self);
}

/* The new points that a change brings at the least, if its ids are distinct. */
static size_t least_new_rows(const resolved_change *self) {
    const znear_change *change = self->change;
    if (!znear_action_inserts(change->action)) return 0;
    return change->count - (change_lacks_ids(change) ? 0 : MIN(change->count, self->view->count));
}

static znear_status apply_many(applier *self) {
    enum { UNDO_BYTES_PER_ROW = 64 }; /* a little more than a bare insert, move or delete logs on average */

    const resolved_change *current = &self->current;
    const znear_change *change = current->change;
    const store *store = current->view->store;
    if (least_new_rows(current) > 0) TRY(store->writer->expect(store->impl, least_new_rows(current)));
    bool filled;
    TRY(try_to_fill(self, &filled));
    if (filled) return ZNEAR_OK;
    cow_expect_undo(&current->view->store->context.arena,
                    MIN(change->count, current->view->count) * UNDO_BYTES_PER_ROW);
    uint32_t *order = NULL;
    if (sorting_pays(current)) TRY(locality_order(change->points, current->schema->dimension, change->count, &order));
    znear_status status = apply_rows(self, order);
    znear_free(order);
    return status;
}

/* ---- Deletes by region and filter ---- */

/* Removes the points in the list, from `first` on. An id's text lives as long as its point, so each is good when used.
 */
static znear_status remove_listed(applier *self, const id_list *ids, size_t first) {
    znear_view *view = self->current.view;
    for (; first < ids->count; first += MOST_PENDING) {
        int some = (int)MIN(ids->count - first, MOST_PENDING);
        TRY(pause_between_rows(self));
        for (int i = 0; i < some; i++) {
            pending_row_of_id(&self->pending[i], id_key_of_stored(view_schema(view), id_list_at(ids, first + i)));
            self->pending[i].removes = true;
        }
        view_writer(view)->prefetch(view->store->impl, self->pending, some);
        for (const pending_row *row = self->pending; row != self->pending + some; row++)
            TRY(delete_point(self, &row->id, view_find(view, &row->id), self->options.deleted != NULL));
        self->outcome->applied += some;
    }
    return ZNEAR_OK;
}

static znear_status list_match(void *ids, point_ref point, cell id) {
    (void)point;
    return id_list_add(ids, id);
}

typedef struct format_1_ball {
    const znear_view *view;
    const znear_regions *balls;
    size_t which;
    id_list *ids;
} format_1_ball;

static znear_status list_if_in_format_1_ball(void *context, point_ref point, cell id) {
    const format_1_ball *ball = context;
    const double *stored = ref_point(point, view_schema(ball->view)->width);
    if (!format_1_ball_takes(view_space(ball->view), ball->balls, ball->which, stored)) return ZNEAR_OK;
    return id_list_add(ball->ids, id);
}

/* Later formats log the ids that a delete removed, so a replayed region is from format 1. */
static znear_status list_matches(applier *self, search *search, const znear_regions *regions, size_t which,
                                 id_list *ids) {
    const znear_view *view = self->current.view;
    if (!self->options.is_replay || !format_1_balls_differ(view_space(view), regions))
        return search_visit_live(search, view, regions, which, (match_visitor){list_match, ids});
    double radius;
    znear_regions cover = format_1_ball_cover(view_space(view), regions, which, &radius);
    format_1_ball ball = {view, regions, which, ids};
    return search_visit_live(search, view, &cover, 0, (match_visitor){list_if_in_format_1_ball, &ball});
}

static znear_status delete_where(applier *self, const znear_change *change) {
    znear_view *view = self->current.view;
    id_list own = {0};
    id_list *ids = self->options.deleted != NULL ? &self->options.deleted->ids : &own;
    search search;
    view_refresh(view);
    znear_status status = search_begin(&search, view, &change->where, self->current.now);
    search.watch = self->watch;
    for (size_t which = 0; which < regions_count(&change->regions) && status == ZNEAR_OK; which++) {
        size_t first = ids->count;
        status = list_matches(self, &search, &change->regions, which, ids);
        if (status == ZNEAR_OK) status = remove_listed(self, ids, first);
        view_refresh(view);
    }
    id_list_release(&own);
    search_end(&search);
    return status;
}

/* ---- Batches ---- */

static znear_status resolve(applier *self, const znear_change *change) {
    resolved_change *current = &self->current;
    znear_view *view = current->view;
    change_resolve(current, change, view->next_id);
    for (int i = 0; current->has_text && i < current->columns.count; i++)
        if (field_type(view->fields, current->columns.numbers[i]) == ZNEAR_TEXT)
            TRY(view_prepare_text(view, current->columns.numbers[i]));
    return conditions_bind(&self->conditions, self->options.decided == NULL ? &change->where : &(znear_filter){0});
}

/* Such changes are fetched ahead together with their neighbours in the batch. */
static bool is_small(const znear_change *change) {
    return change->count <= MOST_PENDING / 8 && change->action != ZNEAR_DELETE_WHERE && !change_lacks_ids(change);
}

static void prefetch_small_changes(applier *self, const znear_change *change, const znear_change *end) {
    const schema *schema = self->current.schema;
    self->pending_count = self->pending_taken = 0;
    for (; change != end && is_small(change) && self->pending_count + change->count <= MOST_PENDING; change++)
        for (size_t row = 0; row < change->count; row++)
            pending_row_init(&self->pending[self->pending_count++], schema, change, row,
                             id_key_of(schema, change->ids, row));
    if (self->pending_count > 0) prefetch_pending(self, self->pending_count);
}

static znear_status apply_change(applier *self, const znear_change *change, const znear_change *end) {
    if (change->action == ZNEAR_DELETE_WHERE) return delete_where(self, change);
    TRY(resolve(self, change));
    if (!is_small(change)) return apply_many(self);
    if (self->pending_taken == self->pending_count) {
        TRY(pause_between_rows(self));
        prefetch_small_changes(self, change, end);
    }
    for (size_t row = 0; row < change->count; row++) TRY(apply_row(self, row, &self->pending[self->pending_taken++]));
    return ZNEAR_OK;
}

znear_status apply_batch(znear_view *view, const znear_batch *batch, const apply_options *options,
                         znear_outcome *outcome) {
    applier self; /* It is large, so only what is read first is set. */
    self.current.view = view;
    self.current.schema = view_schema(view);
    self.current.where = &self.conditions.filter;
    self.current.now = options->now;
    self.options = *options;
    self.watch = batch->watch;
    self.reserved = cow_reserved(&view->store->context.arena);
    self.outcome = outcome;
    self.row_statuses = outcome->fates;
    self.conditions = (conditions){view_scope(view)};
    self.conditions.scope.texts_may_come = true;
    self.pending_count = self.pending_taken = 0;

    znear_status status = ZNEAR_OK;
    bool gave_ids = false;
    bool lists = options->deleted != NULL && batch_deletes_where(batch);
    const znear_change *end = batch->changes + batch->count;
    for (const znear_change *change = batch->changes; change != end && status == ZNEAR_OK; change++) {
        if (change_lacks_ids(change) && !gave_ids) outcome->first_id = view->next_id;
        gave_ids |= change_lacks_ids(change);
        status = apply_change(&self, change, end);
        if (lists && status == ZNEAR_OK)
            status = deletions_end_change(options->deleted, (size_t)(change - batch->changes));
        if (self.row_statuses != NULL) self.row_statuses += change_rows(change);
        if (self.options.decided != NULL) self.options.decided += change_rows(change);
    }
    if (options->compacts) cow_limit_growth(&view->store->context.arena, &self.reserved);
    conditions_end(&self.conditions);
    view_refresh(view);
    return status;
}
