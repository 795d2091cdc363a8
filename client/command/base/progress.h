/* A progress bar on standard error, shown only on a terminal and only once the work has taken a moment. */
#pragma once

#include <stdint.h>

/* A `total` of 0 is unknown, and `done` is then shown as bytes. */
void progress_show(const char *activity, uint64_t done, uint64_t total);

/* Takes the bar away, before anything else is written. */
void progress_clear(void);
