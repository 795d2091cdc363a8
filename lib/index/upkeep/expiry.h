/* Removing expired points, and keeping an index's time.
 *
 * That time never goes back by itself, or expired points would return. A rewind first removes them for good. */
#pragma once

#include "index/store.h"

/* Takes up to `most` steps towards removing the points that expired by `now`, and adds their number to *done. */
znear_status reclaim_expired(znear_view *live, int64_t now, size_t most, size_t *done);

/* As store_time(), for the writer. It rewinds the index if the default clock has been set back, and advances
 * its watches. */
znear_status index_time(znear_index *index, int64_t given, int64_t *now);
