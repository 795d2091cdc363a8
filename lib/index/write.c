/* Writes as wholes: a batch takes effect entirely or not at all. */
#include "index/admit.h"
#include "index/apply.h"
#include "index/rebuild.h"
#include "index/renewal.h"

static znear_status apply_batch(znear_view *view, const znear_batch *batch, int64_t now, znear_outcome *outcome) {
    uint8_t *fates = outcome->fates;
    bool gave_ids = false;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        if (change_lacks_ids(change) && !gave_ids) outcome->first_id = view->next_id, gave_ids = true;
        TRY(apply_change(view, change, now, outcome, fates));
        if (fates != NULL) fates += change_rows(change);
    }
    view_refresh(view);
    return ZNEAR_OK;
}

/* The heap keeps the old state, as it would for a snapshot, until the batch is through. */
static znear_status apply_in_transaction(znear_view *live, const znear_batch *batch, int64_t now,
                                         znear_outcome *outcome) {
    store *store = live->store;
    znear_view before = *live;
    TRY(heap_begin(&store->ground.heap));
    znear_status status = apply_batch(live, batch, now, outcome);
    if (status == ZNEAR_OK) {
        heap_commit(&store->ground.heap);
    } else {
        heap_abort(&store->ground.heap);
        store->writer->revert(store->structure, &before.roots);
        before.row_text_bytes = live->row_text_bytes; /* It follows the store's maxima, which stay. */
        *live = before;
    }
    return status;
}

static znear_status apply_in_new_store(znear_view *live, const schema *wider, const znear_batch *batch, int64_t now,
                                       znear_outcome *outcome) {
    znear_view rebuilt;
    TRY(view_rebuild(live, wider, live->store->ground.training, now, &rebuilt));
    znear_status status = apply_batch(&rebuilt, batch, now, outcome);
    if (status == ZNEAR_OK)
        replace_store(live->index, &rebuilt);
    else
        store_release(rebuilt.store);
    return status;
}

static znear_status write_under(znear_view *live, const schema *schema, const znear_batch *batch,
                                znear_outcome *outcome) {
    bool expiring = schema->expiring;
    int64_t now = expiring ? store_time(live->store, batch->now) : 0;
    if (schema != view_schema(live))
        TRY(apply_in_new_store(live, schema, batch, now, outcome));
    else if (batch->count == 1 && change_rows(batch->changes) == 1) /* One row fails before it changes anything. */
        TRY(apply_batch(live, batch, now, outcome));
    else
        TRY(apply_in_transaction(live, batch, now, outcome));

    size_t reclaimed = 0;
    if (expiring) (void)reclaim_expired(live, now, 2 * outcome->applied, &reclaimed); /* It can wait. */
    if (view_writer(live)->load != NULL)
        renewal_tend(live->index, now, !live->index->rebuilds_in_tidy, 2 * outcome->applied + 16, &reclaimed);
    return ZNEAR_OK;
}

/* Nothing in it could depend on the schema, or widen it. */
static bool is_bare(const znear_batch *batch) {
    const znear_change *change = batch->changes;
    return batch->count == 1 && change->column_count == 0 && !change_sets_expiry(change) &&
           change->where.expression.size == 0 && !change_lacks_ids(change);
}

static znear_status write_admitted(znear_view *live, const znear_batch *batch, znear_outcome *outcome) {
    schema wider;
    bool widens;
    znear_status status = admit_schema(view_schema(live), batch, &wider, &widens);
    if (status == ZNEAR_OK) status = admit_under(live, widens ? &wider : view_schema(live), batch);
    if (status == ZNEAR_OK) status = write_under(live, widens ? &wider : view_schema(live), batch, outcome);
    schema_destroy(&wider);
    return status;
}

static znear_status write_locked(znear_view *live, const znear_batch *batch, znear_outcome *outcome) {
    heap_collect(&live->store->ground.heap);
    TRY(admit_rows(live, batch));
    znear_status status =
        is_bare(batch) ? write_under(live, view_schema(live), batch, outcome) : write_admitted(live, batch, outcome);
    heap_collect(&live->store->ground.heap);
    return status;
}

znear_status znear_write(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    znear_outcome counted = {.fates = outcome != NULL ? outcome->fates : NULL};
    if (batch->count > 0) {
        pthread_mutex_lock(&index->lock);
        znear_status status = write_locked(&index->live, batch, &counted);
        pthread_mutex_unlock(&index->lock);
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
    coming_rows coming = {0};
    pthread_mutex_lock(&index->lock);
    const store *store = index->live.store;
    const schema *schema = &store->ground.schema;
    for (size_t i = 0; i < MIN(count, MOST_COMING); i++) {
        const znear_change *change = changes[i];
        if (change_rows(change) != 1 || (schema->text_ids ? change->ids.texts == NULL : change->ids.numbers == NULL))
            continue;
        coming.destinations[coming.count] = change->points;
        coming.id_hashes[coming.count++] = id_seek(schema, change->ids, 0).hash;
    }
    store->writer->prefetch(store->structure, &coming);
    pthread_mutex_unlock(&index->lock);
}
