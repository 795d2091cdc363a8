/* Following the system's clock when it has lastingly moved, and logging the passage of time. */
#pragma once

#include "base/base.h"

/* As a periodic task of a write_path. It also sweeps the stages, and starts a snapshot that is due. */
bool keep_time(void *path);

/* For a node of a cluster, whose time is its log's: only steps the clock. */
void follow_system_clock(void);
