/* Applying admitted changes to a writer's view. Only a lack of memory can fail here, and only between rows. */
#pragma once

#include "index/store.h"

/* Adds to the outcome's counts. */
znear_status apply_batch(znear_view *view, const znear_batch *batch, int64_t now, znear_outcome *outcome);

znear_status remove_point(znear_view *view, point_ref point);

INLINE void pending_row_init(pending_row *pending, const schema *schema, const znear_change *change, size_t row,
                             sought_text id) {
    pending_row_of_id(pending, id);
    pending->removes = change->action == ZNEAR_DELETE;
    if (change->points != NULL) pending->point = change->points + row * schema->dimension;
}
