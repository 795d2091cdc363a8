/* Sharing a call's work between threads. */
#pragma once

#include "base/base.h"

/* Does task number `task`, on any thread, and asks `watch` now and then. After a failure it may be run again. */
typedef znear_status parallel_task(void *context, size_t task, znear_watch watch);

/* Runs tasks 0 to count - 1 on up to `threads` threads, of which the caller's is one, and returns the first failure.
 * Task 0 runs on the caller's thread, and only that thread asks `watch`. Calls that overlap share threads - 1 helpers,
 * so they do not crowd the cores.
 */
znear_status parallel_run(int threads, size_t count, znear_watch watch, parallel_task *run, void *context);
