/* Puts of rows that have only points and integer ids. A kind may insert the new ones without records being made. */
#pragma once

#include "index/write/validate.h"

INLINE bool change_is_bare(const schema *schema, const znear_change *change) {
    return change->column_count == 0 && !change_sets_expiry(change) && !schema->text_ids;
}

/* Whether insert_bare_rows() may be given the change's rows, if no watch is to be told of them. */
INLINE bool takes_bare_rows(const znear_view *view, const znear_change *change) {
    return view_writer(view)->insert != NULL && znear_action_inserts(change->action) &&
           change_is_bare(view_schema(view), change) && change->where.expression.size == 0 &&
           view->store->zones == NULL && view->dirty == NULL;
}

/* As the writer's insert(), and keeps the view's counts. */
INLINE znear_status insert_bare_rows(znear_view *view, const double *points, const uint64_t *ids, int count,
                                     uint64_t *inserted) {
    bare_rows rows = {points, ids, count, view->next_id - (view->next_id != 0 && view->next_id != UINT64_MAX)};
    *inserted = 0;
    znear_status status = view_writer(view)->insert(view->store->impl, &rows, inserted);
    uint64_t highest = 0;
    size_t added = 0;
    for (uint64_t rest = *inserted; rest != 0; rest &= rest - 1, added++)
        highest = MAX(highest, ids[__builtin_ctzll(rest)]);
    if (added > 0) view->next_id = id_after(view->next_id, highest);
    view->count += added;
    return status;
}
