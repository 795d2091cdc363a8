/* Whole answers as lists of hits, from any reader. */
#pragma once

#include "kinds/kind.h"

/* Appends a cursor's next hits until the list has `most`, or they run out. Stopping loses nothing. */
znear_status collect_hits(hit_cursor *cursor, size_t most, hit_list *found);

/* Appends the nearest limits->most to a point. */
znear_status collect_nearest(const kind_reader *reader, search *search, const knn_limits *limits, const double *point,
                             hit_list *found);

/* Of the hits from `first` on, keeps those whose ids are greater than `id`. */
void keep_greater_ids(hit_list *found, size_t first, const schema *schema, cell id);

/* One query of a batch, as a batch. */
INLINE radius_batch radius_batch_part(const radius_batch *batch, const space *space, size_t query) {
    radius_batch part = *batch;
    part.points += query * space->width;
    part.count = 1;
    part.ids = batch->ids != NULL ? batch->ids + query : NULL;
    part.counts += query;
    return part;
}

/* The reader's own radius search, or else one by its cursors. */
znear_status search_within(const kind_reader *reader, search *search, const radius_batch *batch);

/* Appends the hits of a batch of one query from a cursor, which it frees. */
znear_status collect_within(hit_cursor *nearest, const schema *schema, const radius_batch *one);

/* The limits of the cursor for that. */
INLINE knn_limits radius_limits(const radius_batch *batch) {
    return (knn_limits){.exact = true, .within = batch->radius};
}
