#include "base/metrics.h"

typedef struct enrolled {
    thread_counters thread_counters;
    struct enrolled *next;
} enrolled;

static enrolled spare; /* shared by threads that found no memory, which may then lose a count */
static _Atomic(enrolled *) everyone = &spare;

_Thread_local thread_counters *own_thread_counters;
disk_metrics disk_counters;

thread_counters *thread_counters_enrol(void) {
    enrolled *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) return &spare.thread_counters;
    fresh->next = everyone;
    while (!atomic_compare_exchange_weak(&everyone, &fresh->next, fresh)) continue;
    return own_thread_counters = &fresh->thread_counters;
}

void thread_counters_sum(thread_counters *total) {
    for (enrolled *each = everyone; each != NULL; each = each->next)
        for (size_t at = 0; at < sizeof(thread_counters); at += sizeof(counter)) /* It holds nothing but counters. */
            count_up((counter *)((char *)total + at), *(counter *)((char *)&each->thread_counters + at));
}
