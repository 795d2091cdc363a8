/* Applying admitted changes to a writer's view. Only a lack of memory can fail here, and only between rows. */
#pragma once

#include "index/store.h"

/* Adds to the outcome's counts. `fates` is NULL, or has room for the change's rows. */
znear_status apply_change(znear_view *view, const znear_change *change, int64_t now, znear_outcome *outcome,
                          uint8_t *fates);

/* Removes up to `most` points that expired by `now`, and adds their number to *reclaimed. */
znear_status reclaim_expired(znear_view *view, int64_t now, size_t most, size_t *reclaimed);

znear_status remove_point(znear_view *view, point_ref point);
