/* Previews: the statuses of a batch's rows, found without applying them.
 *
 * A row is judged against the stored point, unless a previewed row came before it. So the preview remembers which
 * stored points are to be deleted, and which ids are to be written. It does not know their new values, but for the one
 * that `if_newer` compared. */
#pragma once

#include "index/store.h"

/* Starts as {0}. */
typedef struct preview {
    bool unknown;     /* some batch could not be judged, so none after it can */
    uint64_t next_id; /* at least this */

    buffer written; /* rows, by `places` */
    uint32_t *places;
    size_t written_count, place_count;

    struct deleted_page *deleted_pages; /* a hash table */
    size_t deleted_count, deleted_room;
} preview;

/* The batch is validated under the view's fields. Sets self->unknown, or else adds to the outcome and to `deleted`. */
znear_status preview_batch(preview *self, const znear_view *live, const znear_batch *batch, int64_t now,
                           znear_outcome *outcome, deletions *deleted);

/* Leaves {0}. */
void preview_release(preview *self);
