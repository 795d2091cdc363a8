/* The clock that progress bars and timings go by. */
#pragma once

#include <time.h>

/* Seconds from an arbitrary start; never goes back. */
static inline double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
