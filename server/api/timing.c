#include "api/timing.h"

#include <stdio.h>

#include "api/operations.h"

/* Points and filters are left out: they are the users' data. */
void report_slow(const timing *timing) {
    static log_quota quota; /* When the disk stalls every write is slow, and a line for each would slow it further. */
    count_up(&own_counters()->slow_requests, timing->requests);
    if (!log_quota_take(&quota)) return;
    char index[MAX_INDEX_NAME_BYTES + 1] = "";
    if (timing->index.size > 0) snprintf(index, sizeof index, "%.*s", TEXT_ARGS(name_as_given(timing->index)));
    detail details[] = {
        {"operation", operation_of(timing->operation)->name}, {"index", index}, {"microseconds", NULL, timing->us}};
    log_with(LEVEL_WARNING, "slow request", details, COUNT_OF(details));
}
