/* An index's time never goes back by itself, or expired points would return. A rewind first removes them for good. */
#pragma once

#include "index/store.h"

/* As store_time(), for the writer. It rewinds the index if the default clock has been set back. */
znear_status index_time(znear_index *index, int64_t given, int64_t *now);
