/* Zone sets: indexes whose records each have a fence.
 *
 * A record's hidden field has the address of an attachment, which holds the fence. So the arena keeps a fence for as
 * long as a snapshot or an abort may need it. The zone grid finds fences by place. Like the id table, it describes the
 * live index alone.
 *
 * Invariant: the grid has the fence of every stored zone. In a transaction it also keeps those of removed zones until
 * the commit, so that an abort allocates nothing. */
#pragma once

#include "geometry/extent_grid.h"
#include "geometry/fence.h"
#include "index/store.h"

enum { ZONE_COLUMN = 0 };

typedef struct zone_grid {
    extent_grid *fences;
    buffer journal; /* what the open transaction has added and removed */
    size_t journal_count;
    size_t removed; /* the fences that are still in the grid, though their zones are gone */
} zone_grid;

INLINE bool view_is_zone_set(const znear_view *view) {
    return view->store->zones != NULL;
}

INLINE attachment *zone_attachment(const znear_view *view, point_ref zone) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return (attachment *)(uintptr_t)ref_value(view_values(view, zone), ZONE_COLUMN).cell;
}

/* Borrowed from the view, which may be a snapshot. It stays the same until the zone is given a region again. */
INLINE fence *zone_fence(const znear_view *view, point_ref zone) {
    return zone_attachment(view, zone)->thing;
}

#define FAIL_ZONE_SET(by)                                                                                              \
    FAIL(ZNEAR_EINVAL, "this is a zone set, which has no search by " by "; locate finds the zones that hold a point")

INLINE znear_status zones_refuse_regions(const znear_view *view, const znear_regions *regions) {
    return UNLIKELY(view_is_zone_set(view)) && regions->shape != ZNEAR_EVERYWHERE ? FAIL_ZONE_SET("region") : ZNEAR_OK;
}

znear_status zones_check_config(const znear_config *config, const kind *kind);

/* Refuses `zones` unless it is a zone set whose regions can be used on the points of `view`. */
znear_status zones_check_suit(const znear_view *zones, const znear_view *view);

/* The part of znear_check() that is about zones. */
znear_status zones_check(const znear_view *live);

/* ---- The grid. All that take one accept NULL. ---- */

/* Makes an empty store one of zones. */
znear_status store_add_zone_grid(store *store);

void zone_grid_free(zone_grid *grid);
size_t zone_grid_bytes(const zone_grid *grid);
void zone_grid_commit(zone_grid *grid);
void zone_grid_abort(zone_grid *grid);

/* After this, one addition and one removal can be noted. */
znear_status zone_grid_reserve(store *store);

/* A failure changes nothing. */
znear_status zone_grid_add(store *store, fence *fence);
void zone_grid_remove(store *store, fence *fence);
