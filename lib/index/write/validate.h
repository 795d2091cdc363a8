/* Everything that can be wrong with a batch, found before any of it is applied. */
#pragma once

#include "index/store.h"

/* Checks ids, points, values and options, none of which depends on the fields or on what is stored. */
znear_status validate_rows(const znear_view *view, const znear_batch *batch);

/* Refuses expiry times so early that they must be in seconds, and would remove their points at once. */
znear_status validate_expiry_units(const znear_view *view, const znear_batch *batch);

/* Starts a draft from `fields`, with all that the batch adds or widens. With `row_statuses`, only rows that apply
 * count. */
znear_status validate_fields(const field_list *fields, const znear_batch *batch, const uint8_t *row_statuses,
                             field_draft *draft);

/* Makes the list that a draft of the view's fields describes, for the caller to release. Refuses to widen an int field
 * that holds, at `now`, a value that no double does. */
znear_status widen_fields(const znear_view *view, const field_draft *draft, int64_t now, field_list **out);

/* Checks the batch's values and conditions against the fields it will be applied under, and that there are ids left
 * for the rows that need one. */
znear_status validate_against_fields(const znear_view *view, const field_list *fields, const znear_batch *batch);

INLINE size_t change_rows(const znear_change *change) {
    return change->action == ZNEAR_DELETE_WHERE ? 0 : change->count;
}

INLINE bool change_lacks_ids(const znear_change *change) {
    return change->action == ZNEAR_PUT && change->ids.numbers == NULL && change->ids.texts == NULL;
}

INLINE bool change_has_regions(const znear_change *change) {
    return change->regions.shape != ZNEAR_EVERYWHERE || change->regions.outside || change->row_regions != NULL;
}

INLINE bool change_sets_expiry(const znear_change *change) {
    return change->ttl_ms != 0 || change->expires_at != NULL;
}

INLINE bool change_always_applies(const znear_change *change) {
    return znear_action_inserts(change->action) && !change->if_absent && change->where.expression.size == 0 &&
           change->if_newer.size == 0;
}

INLINE size_t batch_rows(const znear_batch *batch) {
    size_t rows = 0;
    for (size_t i = 0; i < batch->count; i++) rows += change_rows(&batch->changes[i]);
    return rows;
}

/* The rows that may bring a new id. */
INLINE size_t batch_rows_put(const znear_batch *batch) {
    size_t rows = 0;
    for (size_t i = 0; i < batch->count; i++)
        rows += znear_action_inserts(batch->changes[i].action) ? batch->changes[i].count : 0;
    return rows;
}

INLINE bool batch_deletes_where(const znear_batch *batch) {
    for (size_t i = 0; i < batch->count; i++)
        if (batch->changes[i].action == ZNEAR_DELETE_WHERE) return true;
    return false;
}

/* Whether the points of these rows, if they have any, are all floats. */
INLINE bool rows_are_floats(const znear_change *change, const schema *schema, size_t first, size_t count) {
    size_t dimension = (size_t)schema->dimension;
    bool are_floats = true;
    for (size_t at = first * dimension; change->points != NULL && at < (first + count) * dimension; at++)
        are_floats &= (float)change->points[at] == change->points[at];
    return are_floats;
}

/* Whether some row, if it applies, widens the vectors to doubles. */
INLINE bool batch_may_widen(const znear_view *view, const znear_batch *batch) {
    if (!UNLIKELY(space_can_widen(view_space(view)))) return false;
    for (size_t i = 0; i < batch->count; i++)
        if (!rows_are_floats(&batch->changes[i], view_schema(view), 0, change_rows(&batch->changes[i]))) return true;
    return false;
}

INLINE bool column_has(const znear_column *column, size_t row) {
    return column->type != ZNEAR_NULL && (column->absent == NULL || !column->absent[row]);
}

/* The lowest id above both `next_id` and `id`, or UINT64_MAX. */
INLINE uint64_t id_after(uint64_t next_id, uint64_t id) {
    return id < next_id ? next_id : id + (id < UINT64_MAX);
}
