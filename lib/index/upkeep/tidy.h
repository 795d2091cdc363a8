/* Work that no answer depends on: reclaiming, tightening, shrinking, rebuilding, and passing on what was learnt. */
#pragma once

#include "index/store.h"

/* Takes up to `most` steps towards removing the points that expired by `now`, and adds their number to *done. */
znear_status reclaim_expired(znear_view *live, int64_t now, size_t most, size_t *done);

/* Whether the next znear_tidy() may copy the store, or replace it. */
bool tidy_takes_long(znear_index *index);
