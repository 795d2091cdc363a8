/* The neighbours of many queries, a few rows at a time: radius searches, the k-NN graph, and close pairs. */
#pragma once

#include "index/read/round.h"

typedef struct neighbours neighbours;

/* Borrows the snapshot, the prepared query, and the `count` points, which only RELATION_WITHIN has. Free *out
 * afterwards, whatever this returns. */
znear_status neighbours_new(const znear_view *snapshot, prepared_query *prepared, const znear_query *query,
                            relation relation, const double *points, size_t count, neighbours **out);

/* As znear_stream_next(). */
znear_status neighbours_next(neighbours *self, size_t most, znear_results *results);

size_t neighbours_bytes(const neighbours *self);
void neighbours_free(neighbours *self);
