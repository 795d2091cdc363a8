/* Work that no answer depends on: reclaiming, tightening, shrinking, rebuilding, and passing on what was learnt. */
#pragma once

#include "index/store.h"

/* Takes up to `most` steps towards removing the points that expired by `now`, and adds their number to *done. */
znear_status reclaim_expired(znear_view *live, int64_t now, size_t most, size_t *done);

/* Whether so much of the store is unused that the next znear_tidy() may copy it. */
bool is_hollow(const znear_view *live);
