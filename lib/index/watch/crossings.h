/* What one row means to the watches. The hooks for rows are in hooks.h. */
#pragma once

#include "index/watch/watch_set.h"

/* The set's time has just passed the point's expiry. */
void crossings_of_expiry(watch_set *set, point_ref point);
