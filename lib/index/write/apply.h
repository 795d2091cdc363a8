/* Applying validated changes to a writer's view. Only a lack of memory, the watch or `met_doubles` stops it, between
 * rows. */
#pragma once

#include "index/store.h"

typedef struct apply_options {
    int64_t now;
    const uint8_t *decided; /* the status of each row, in place of its conditions; may be NULL */
    deletions *deleted;     /* in a transaction, takes what is deleted by region or filter; may be NULL */
    bool compacts;          /* as it goes, outside a transaction */
    bool *met_doubles; /* unless NULL, a row that would apply and is not all floats sets this, and stops the batch */
    struct watch_set *watches; /* are told of each row; may be NULL */
    bool is_replay;            /* see format_1_balls.h */
} apply_options;

/* Whether a put of so many rows may be built whole, given a transaction. */
bool may_bulk_load(const znear_view *view, size_t rows);

/* Adds to the outcome's counts. */
znear_status apply_batch(znear_view *view, const znear_batch *batch, const apply_options *options,
                         znear_outcome *outcome);

/* With `keeps_id`, in a transaction, a text id stays readable until that ends. */
znear_status remove_point(znear_view *view, point_ref point, bool keeps_id);

INLINE void pending_row_init(pending_row *pending, const schema *schema, const znear_change *change, size_t row,
                             id_key id) {
    pending_row_of_id(pending, id);
    pending->removes = change->action == ZNEAR_DELETE;
    if (change->points != NULL) pending->point = change->points + row * schema->dimension;
}
