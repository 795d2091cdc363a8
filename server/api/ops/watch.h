/* The steps of a watch that a cluster takes apart. Each reads call->request as handle_watch() does. */
#pragma once

#include "api/call.h"

/* Starts the watch on the local index. Unless `zones` is NULL, it stands in for the zone set that the request names. */
bool watch_start(call *call, znear_origin origin, znear_index *zones);

/* Gives the session's watch with the request's id the request's point as its centre; see znear_watcher_move(). */
bool watch_move(call *call);

/* Checks the request, and starts nothing. Sets *k to 0 unless the watch is of the k nearest. */
bool watch_check_request(call *call, row_shape *shape, size_t *k);
