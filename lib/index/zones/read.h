/* The regions of zones, in results. */
#pragma once

#include "index/read/results.h"
#include "index/zones/zones.h"

/* About what the zone's region adds to an answer. */
size_t zone_region_bytes(const znear_view *view, point_ref zone);

/* Publishes the regions of the first `rows` hits, and keeps their fences. The last row may pass selection->max_bytes,
 * since a stream learns a zone's size only by taking it. */
znear_status results_add_regions(znear_results *results, const znear_view *view, const selection *selection,
                                 size_t rows);

/* A fence for each row, after results_add_regions(). */
INLINE fence **results_fences(const results_memory *memory) {
    return memory->fences.data;
}

void results_release_fences(results_memory *memory);
