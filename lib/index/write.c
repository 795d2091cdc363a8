/* Writes as wholes: a batch takes effect entirely or not at all. */
#include "index/admit.h"
#include "index/apply.h"
#include "index/renewal.h"
#include "index/upkeep.h"

static znear_status apply_in_transaction(znear_view *live, const znear_batch *batch, int64_t now,
                                         znear_outcome *outcome) {
    store *store = live->store;
    znear_view before = *live;
    heap_begin(&store->ground.heap);
    znear_status status = apply_batch(live, batch, now, outcome);
    if (status == ZNEAR_OK) {
        heap_commit(&store->ground.heap);
    } else {
        heap_abort(&store->ground.heap);
        store->writer->revert(store->structure, &before.roots);
        before.row_text_bytes = live->row_text_bytes; /* It follows the store's maxima, which stay. */
        *live = before;
    }
    heap_trim(&store->ground.heap);
    return status;
}

enum { LONG_WEIGHT = 4096 };

/* The rows that may bring a new id. */
static size_t rows_put(const znear_batch *batch) {
    size_t rows = 0;
    for (size_t i = 0; i < batch->count; i++)
        rows += batch->changes[i].action == ZNEAR_PUT ? batch->changes[i].count : 0;
    return rows;
}

static znear_status write_admitted(znear_view *live, const znear_batch *batch, int64_t now, znear_outcome *outcome) {
    size_t puts = rows_put(batch);
    if (puts > 1) /* Even if they only move points, so that such batches are not taken for long ones again and again. */
        TRY(view_writer(live)->expect(live->store->structure, MIN(puts, LONG_WEIGHT)));
    if (batch->count == 1 && change_rows(batch->changes) == 1) /* One row fails before it changes anything. */
        TRY(apply_batch(live, batch, now, outcome));
    else
        TRY(apply_in_transaction(live, batch, now, outcome));

    size_t done = 0;
    if (live->fields->expiring) (void)reclaim_expired(live, now, 2 * outcome->applied, &done); /* It can wait. */
    if (view_writer(live)->load != NULL)
        renewal_tend(live->index, now, !live->index->rebuilds_in_tidy, 2 * outcome->applied + 16, &done);
    return ZNEAR_OK;
}

static int64_t time_of(const znear_view *live, bool expiring, const znear_batch *batch) {
    return expiring ? store_time(live->store, batch->now) : 0;
}

/* New and wider fields take effect only if the batch does. */
static znear_status write_with_fields(znear_view *live, const field_draft *draft, const znear_batch *batch,
                                      znear_outcome *outcome) {
    field_list *fields;
    TRY(field_list_new(draft, &fields));
    int64_t now = 0;
    znear_status status = admit_under(live, fields, batch);
    if (status == ZNEAR_OK) {
        now = time_of(live, draft->expiring, batch);
        status = admit_widening(live, draft, now);
    }
    fields = view_swap_fields(live, fields);
    if (status == ZNEAR_OK) status = write_admitted(live, batch, now, outcome);
    if (status != ZNEAR_OK) fields = view_swap_fields(live, fields);
    field_list_release(fields);
    return status;
}

/* Nothing in it could depend on the fields, or change them. */
static bool is_bare(const znear_batch *batch) {
    const znear_change *change = batch->changes;
    return batch->count == 1 && change->column_count == 0 && !change_sets_expiry(change) &&
           change->where.expression.size == 0 && !change_lacks_ids(change);
}

static znear_status write_locked(znear_view *live, const znear_batch *batch, znear_outcome *outcome) {
    heap_collect(&live->store->ground.heap);
    TRY(admit_rows(live, batch));
    if (!is_bare(batch)) {
        field_draft draft;
        TRY(admit_fields(live, batch, &draft));
        if (draft.changed) return write_with_fields(live, &draft, batch, outcome);
        TRY(admit_under(live, live->fields, batch));
    }
    return write_admitted(live, batch, time_of(live, live->fields->expiring, batch), outcome);
}

znear_status znear_write(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    znear_outcome counted = {.fates = outcome != NULL ? outcome->fates : NULL};
    if (batch->count > 0) {
        pthread_rwlock_wrlock(&index->lock);
        znear_status status = write_locked(&index->live, batch, &counted);
        heap_collect(&index->live.store->ground.heap);
        pthread_rwlock_unlock(&index->lock);
        TRY(status);
    }
    if (outcome != NULL) *outcome = counted;
    return ZNEAR_OK;
}

znear_status znear_put(znear_index *index, uint64_t id, const double *point) {
    znear_change change = {.action = ZNEAR_PUT, .count = 1, .ids.numbers = &id, .points = point};
    return znear_write(index, &(znear_batch){.changes = &change, .count = 1}, NULL);
}

znear_status znear_delete(znear_index *index, uint64_t id, bool *found) {
    znear_change change = {.action = ZNEAR_DELETE, .count = 1, .ids.numbers = &id};
    znear_outcome outcome = {0};
    TRY(znear_write(index, &(znear_batch){.changes = &change, .count = 1}, &outcome));
    if (found != NULL) *found = outcome.applied > 0;
    return ZNEAR_OK;
}

void znear_prefetch(znear_index *index, const znear_change *const *changes, size_t count) {
    pending_row rows[MOST_PENDING];
    int pending = 0;
    pthread_rwlock_wrlock(&index->lock);
    const store *store = index->live.store;
    const schema *schema = &store->ground.schema;
    for (size_t i = 0; i < MIN(count, MOST_PENDING); i++) {
        const znear_change *change = changes[i];
        if (change_rows(change) == 1 && (schema->text_ids ? change->ids.texts != NULL : change->ids.numbers != NULL))
            pending_row_init(&rows[pending++], schema, change, 0, id_seek(schema, change->ids, 0));
    }
    if (pending > 1) store->writer->prefetch(store->structure, rows, pending);
    pthread_rwlock_unlock(&index->lock);
}

/* In about the time of one small row. */
static size_t change_weight(const znear_view *live, const znear_change *change) {
    size_t dimension = (size_t)view_schema(live)->dimension;
    size_t per_row = 1 + change->column_count / 4 + change->where.expression.size / 64 + dimension / 4;
    size_t weight = change->action == ZNEAR_DELETE_WHERE ? live->count * per_row : change->count * per_row;
    for (size_t i = 0; i < change->where.parameter_count; i++) {
        const znear_value *parameter = &change->where.parameters[i];
        if (parameter->type == ZNEAR_LIST && parameter->list != NULL) weight += parameter->list->count / 4;
    }
    for (size_t i = 0; i < change->column_count; i++) {
        const znear_column *column = &change->columns[i];
        int found = column->type == ZNEAR_DOUBLE ? field_find(live->fields, column->name) : NO_COLUMN;
        if (found != NO_COLUMN && field_type(live->fields, found) == ZNEAR_INT && live->store->had_wide_int[found])
            weight += live->count / 16;
    }
    return weight;
}

static bool write_takes_long(const znear_view *live, const znear_batch *batch) {
    size_t weight = 0;
    for (size_t i = 0; i < batch->count; i++) weight += 1 + change_weight(live, &batch->changes[i]);
    if (rows_put(batch) > view_writer(live)->spare_ids(live->store->structure)) weight += live->count / 32;
    return weight > LONG_WEIGHT;
}

bool znear_takes_long(znear_index *index, const znear_batch *batch) {
    pthread_rwlock_rdlock(&index->lock);
    pthread_mutex_lock(&index->heap_lock);
    heap_collect(&index->live.store->ground.heap); /* As the write would, which may leave the store hollow. */
    bool takes_long =
        batch != NULL ? write_takes_long(&index->live, batch) : is_hollow(&index->live) || index->live.renewal != NULL;
    pthread_mutex_unlock(&index->heap_lock);
    pthread_rwlock_unlock(&index->lock);
    return takes_long;
}
