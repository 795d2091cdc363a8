/* What can be learnt about a batch without applying it: its cost, its outcome, and the memory that it will touch. */
#include "index/upkeep/tidy.h"
#include "index/watch/hooks.h"
#include "index/write/apply.h"
#include "index/write/preview.h"
#include "index/write/validate.h"
#include "index/zones/write.h"
#include "records/id_table.h"

/* ---- Cost ---- */

static size_t change_work(const znear_view *live, const znear_change *change) {
    size_t dimension = (size_t)view_schema(live)->dimension;
    size_t per_row = 1 + change->column_count / 4 + change->where.expression.size / 64 + dimension / 4;
    size_t rows = change->action == ZNEAR_DELETE_WHERE ? live->count * regions_count(&change->regions) : change->count;
    size_t work = rows * per_row + change->where.expression.size / 16;
    for (size_t i = 0; i < change->where.parameter_count; i++) {
        const znear_value *parameter = &change->where.parameters[i];
        if (parameter->type == ZNEAR_LIST && parameter->list != NULL) work += parameter->list->count / 4;
    }
    for (size_t i = 0; i < change->column_count; i++) {
        const znear_column *column = &change->columns[i];
        int found = column->type == ZNEAR_DOUBLE ? field_find(live->fields, column->name) : NO_COLUMN;
        if (found != NO_COLUMN && field_type(live->fields, found) == ZNEAR_INT && live->store->had_wide_int[found])
            work += live->count / 16;
    }
    return work;
}

znear_cost znear_estimate(znear_index *index, const znear_batch *batch) {
    const znear_view *live = &index->live;
    znear_cost cost = {0};
    pthread_rwlock_rdlock(&index->lock);
    const store *store = live->store;
    size_t columns = (size_t)live->fields->count;
    for (const znear_change *change = batch->changes; change != batch->changes + batch->count; change++) {
        cost.work += 1 + change_work(live, change);
        columns = MAX(columns, change->column_count);
    }
    cost.row_bytes = store->writer->row_bytes(store->impl, (int)MIN(columns, ZNEAR_MAX_FIELDS));
    if (UNLIKELY(view_is_zone_set(live))) zones_add_cost(batch, &cost);
    bool widens = batch_may_widen(live, batch);
    pthread_mutex_lock(&index->arena_lock);
    cost.most_copied = cow_used(&store->context.arena) - store->context.arena.retired_now;
    if (widens) cost.widening_bytes = view_bytes_needed(live);
    pthread_mutex_unlock(&index->arena_lock);
    if (widens) cost.work += ZNEAR_LONG_WORK + live->count * (size_t)view_schema(live)->dimension / 4;
    if (UNLIKELY(index->watches != NULL)) cost.work += watches_pending_work(index->watches);
    size_t puts = batch_rows_put(batch);
    if (puts > store->writer->spare_ids(store->impl)) {
        cost.work += live->count / 32;
        cost.table_bytes = id_table_bytes_for(live->count, puts);
    }
    pthread_rwlock_unlock(&index->lock);
    return cost;
}

bool znear_takes_long(znear_index *index, const znear_batch *batch) {
    if (batch != NULL) return znear_estimate(index, batch).work > ZNEAR_LONG_WORK;
    pthread_rwlock_rdlock(&index->lock);
    bool takes_long = tidy_takes_long(index);
    takes_long |= index->watches != NULL && watches_pending_work(index->watches) > ZNEAR_LONG_WORK;
    pthread_rwlock_unlock(&index->lock);
    return takes_long;
}

/* ---- Outcome ---- */

static znear_status preview_locked(znear_index *index, const znear_batch *batch, znear_outcome *outcome) {
    preview *preview = index->preview;
    znear_view ahead = index->live;
    field_draft draft;
    ahead.next_id = MAX(ahead.next_id, preview->next_id);
    TRY(validate_rows(&ahead, batch));
    TRY(validate_expiry_units(&ahead, batch));
    TRY(validate_fields(ahead.fields, batch, NULL, &draft));
    preview->unknown |= draft.changed || batch_may_widen(&ahead, batch);
    if (preview->unknown) return ZNEAR_OK;
    TRY(validate_against_fields(&ahead, ahead.fields, batch));
    index->keeps_store |= batch_deletes_where(batch);
    return preview_batch(preview, &ahead, batch, ahead.fields->expiring ? store_time(ahead.store, batch->now) : 0,
                         outcome, &index->deleted);
}

znear_status znear_preview(znear_index *index, const znear_batch *batch, znear_outcome *outcome, bool *known) {
    *known = false;
    if (index->preview == NULL) index->preview = znear_calloc(1, sizeof(preview));
    if (index->preview == NULL) return FAIL_MEMORY();
    znear_outcome counted = {.fates = outcome->fates};
    deletions_release(&index->deleted);
    pthread_rwlock_rdlock(&index->lock);
    znear_status status = preview_locked(index, batch, &counted);
    pthread_rwlock_unlock(&index->lock);
    *known = status == ZNEAR_OK && !index->preview->unknown;
    if (*known) *outcome = counted;
    return status;
}

size_t znear_deleted(znear_index *index, size_t change, size_t first, size_t most, uint64_t *numbers,
                     znear_text *texts) {
    const size_t *ends = index->deleted.ends.data;
    size_t start = (change > 0 ? ends[change - 1] : 0) + first;
    size_t count = start < ends[change] ? MIN(ends[change] - start, most) : 0;
    bool text_ids = view_schema(&index->live)->text_ids;
    for (size_t i = 0; i < count; i++) {
        const cell *id = id_list_at(&index->deleted.ids, start + i);
        if (text_ids)
            texts[i] = cell_text(id);
        else
            numbers[i] = (uint64_t)*id;
    }
    return count;
}

void znear_forget(znear_index *index) {
    if (index->preview != NULL) preview_release(index->preview);
    znear_free(index->preview);
    index->preview = NULL;
    index->keeps_store = false;
    deletions_release(&index->deleted);
}

/* ---- Memory ---- */

/* Nothing has validated the change yet. */
INLINE bool can_prefetch(const index_context *context, const znear_change *change) {
    bool has_id = context->schema.text_ids ? change->ids.texts != NULL : change->ids.numbers != NULL;
    return change_rows(change) == 1 && has_id &&
           (change->points == NULL || space_plainly_takes(&context->space, change->points) ||
            space_check_point(&context->space, change->points) == ZNEAR_OK);
}

void znear_prefetch(znear_index *index, const znear_change *const *changes, size_t count) {
    pending_row rows[MOST_PENDING];
    int pending = 0;
    pthread_rwlock_wrlock(&index->lock);
    const store *store = index->live.store;
    const schema *schema = &store->context.schema;
    for (size_t i = 0; i < MIN(count, MOST_PENDING); i++) {
        const znear_change *change = changes[i];
        if (can_prefetch(&store->context, change))
            pending_row_init(&rows[pending++], schema, change, 0, id_key_of(schema, change->ids, 0));
    }
    if (pending > 1) store->writer->prefetch(store->impl, rows, pending);
    pthread_rwlock_unlock(&index->lock);
}
