/* What one row means to the watches. The hooks for rows are in hooks.h. */
#pragma once

#include "index/watch/watch_set.h"

/* The set's time has just passed the point's expiry. */
void crossings_of_expiry(watch_set *set, point_ref point);

/* Stages the enters of a point that passes the filter of a new watch, which rows find by their ids. */
znear_status crossings_of_first_match(watch *watch, point_ref point);
