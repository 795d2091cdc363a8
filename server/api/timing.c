#include "api/timing.h"

#include <stdio.h>

#include "api/operations.h"

/* When the disk stalls every write is slow, and a line for each would slow the server further. */
static bool may_report(void) {
    enum { LINES_PER_SECOND = 10 };

    static _Atomic int64_t second, lines;
    int64_t now = steady_us() / 1000000;
    if (atomic_exchange(&second, now) != now) lines = 0;
    return lines++ < LINES_PER_SECOND;
}

/* Points and filters are left out: they are the users' data. */
void report_slow(const timing *timing) {
    count_up(&own_counters()->slow_requests, timing->requests);
    if (!may_report()) return;
    char index[MAX_INDEX_NAME_BYTES + 1] = "";
    if (timing->index.size > 0) snprintf(index, sizeof index, "%.*s", TEXT_ARGS(name_as_given(timing->index)));
    detail details[] = {
        {"operation", operation_of(timing->operation)->name}, {"index", index}, {"microseconds", NULL, timing->us}};
    log_with(LEVEL_WARNING, "slow request", details, COUNT_OF(details));
}
