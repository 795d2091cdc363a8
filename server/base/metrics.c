#include "base/metrics.h"

typedef struct counters_node {
    thread_counters thread_counters;
    struct counters_node *next;
} counters_node;

static counters_node spare; /* shared by threads that found no memory, which may then lose a count */
static _Atomic(counters_node *) all_counters = &spare;

_Thread_local thread_counters *own_thread_counters;
disk_metrics disk_counters;

thread_counters *thread_counters_register(void) {
    counters_node *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) return &spare.thread_counters;
    fresh->next = all_counters;
    while (!atomic_compare_exchange_weak(&all_counters, &fresh->next, fresh)) continue;
    return own_thread_counters = &fresh->thread_counters;
}

void thread_counters_sum(thread_counters *total) {
    for (counters_node *each = all_counters; each != NULL; each = each->next)
        for (size_t at = 0; at < sizeof(thread_counters); at += sizeof(counter)) /* It holds nothing but counters. */
            count_up((counter *)((char *)total + at), *(counter *)((char *)&each->thread_counters + at));
}
