/* Listings and totals whose regions are the zones of a set. The zones come from a stream of their own, a batch at a
 * time, so the memory that they take does not grow with the set. */
#pragma once

#include "index/read/results.h"

typedef struct by_zone by_zone;

znear_status by_zone_new(const znear_zones *zones, const znear_range *range, by_zone **out);
void by_zone_free(by_zone *self); /* accepts NULL */

/* Names the snapshot to search, which it borrows. `function` is NULL for a listing. */
znear_status by_zone_bind(by_zone *self, const znear_view *view, const znear_aggregate *function, znear_text field);

/* As znear_stream_next(). The search is of that snapshot, and is the same in every call. */
znear_status by_zone_next(by_zone *self, search *search, const selection *selection, size_t most,
                          znear_results *results);

/* Of the whole stream, given that of its other parts. */
znear_footprint by_zone_footprint(const by_zone *self, size_t own, size_t pinned);
