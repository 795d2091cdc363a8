/* What a write to a zone set does beyond a write of points. */
#pragma once

#include "index/write/row.h"
#include "index/zones/zones.h"

/* Checks a change's regions, and that it has no points. Rows count from `first`. */
znear_status zones_validate(const space *space, const znear_change *change, size_t first);

/* Adds the cost of making the batch's fences. */
void zones_add_cost(const znear_batch *batch, znear_cost *cost);

/* The last step of a row that may fail. It reserves for the whole row, and makes its fence, which zone_put() must then
 * take. *made stays NULL if the row keeps the zone's region. */
znear_status zone_prepare(const resolved_change *current, size_t row, const id_key *id, fence **made);

/* Gives a record from row_make_record() the fence, in place of that of `stored`, which may be NULL. */
void zone_put(znear_view *view, fence *fence, point_ref stored, record *made);

/* The last step of a removal that may fail. It follows the writer's reserve(). */
znear_status zone_remove(znear_view *view, point_ref zone);

/* Makes `whole`, which was read from `zone`, share its fence in another store. */
znear_status zone_copy(const znear_view *from, point_ref zone, znear_view *to, record *whole);
