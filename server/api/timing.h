/* How long requests take: their histograms, and the log of slow ones. */
#pragma once

#include "base/limits.h"
#include "base/metrics.h"

typedef struct timing {
    size_t operation;
    znear_text index;
    size_t requests; /* that were answered together */
    int64_t us;
} timing;

__attribute__((cold)) void report_slow(const timing *timing);

static inline void count_request(const limits *limits, timing timing) {
    if (timing.operation < OPERATION_SLOTS)
        histogram_add(&own_counters()->requests[timing.operation], timing.us, timing.requests);
    if (timing.us >= limits->slow_us && limits->slow_us != 0) report_slow(&timing);
}
