/* What the daemon counts. A counter has one writer at a time, so adding to it is a plain load and store. Requests are
 * counted in each thread's own counters, and whoever asks adds those up. */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

typedef _Atomic uint64_t counter;

static inline void count_up(counter *counter, uint64_t by) {
    atomic_store_explicit(counter, atomic_load_explicit(counter, memory_order_relaxed) + by, memory_order_relaxed);
}

/* Bucket i has the times up to FIRST_BUCKET_US << i that no earlier one has. The last has all the rest. */
enum { FIRST_BUCKET_US = 8, BUCKETS = 24 };

typedef struct histogram {
    counter buckets[BUCKETS], total_us;
} histogram;

static inline void histogram_add(histogram *histogram, int64_t us, uint64_t times) {
    uint64_t steps = us > 0 ? (uint64_t)(us - 1) / FIRST_BUCKET_US : 0;
    int bucket = steps == 0 ? 0 : 64 - __builtin_clzll(steps);
    count_up(&histogram->buckets[MIN(bucket, BUCKETS - 1)], times);
    count_up(&histogram->total_us, (uint64_t)us * times);
}

/* Operations go by their field's number in Request, and errors by their code. Both have room to grow. */
enum { OPERATION_SLOTS = 48, CODE_SLOTS = 24, STATUS_SLOTS = 600 };

typedef struct thread_counters {
    histogram requests[OPERATION_SLOTS];
    counter errors[OPERATION_SLOTS][CODE_SLOTS];
    counter slow_requests, streams_opened, streams_closed, streamed_rows;
    counter watches_opened, watches_closed, events;
    counter http_responses[STATUS_SLOTS];
} thread_counters;

extern _Thread_local thread_counters *own_thread_counters __attribute__((tls_model("initial-exec")));
thread_counters *thread_counters_register(void);

/* They are never freed, so only threads that last may ask for them. */
static inline thread_counters *own_counters(void) {
    return own_thread_counters != NULL ? own_thread_counters : thread_counters_register();
}

/* Adds every thread's to `total`. */
void thread_counters_sum(thread_counters *total);

static inline void count_error(size_t operation, Znear__Error__Code code) {
    if (operation < OPERATION_SLOTS && (size_t)code < CODE_SLOTS) count_up(&own_counters()->errors[operation][code], 1);
}

/* The log's are written under its lock, and the snapshots' by whoever has the one snapshot under way. */
typedef struct disk_metrics {
    histogram syncs, snapshots;
    counter logged_bytes, log_failures, log_broken, log_full;
    counter snapshot_bytes, snapshot_time_ms, snapshot_failures;
} disk_metrics;

extern disk_metrics disk_counters;
