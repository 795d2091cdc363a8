#include "base/metrics.h"

typedef struct enrolled {
    tally tally;
    struct enrolled *next;
} enrolled;

static enrolled spare; /* shared by threads that found no memory, which may then lose a count */
static _Atomic(enrolled *) everyone = &spare;

_Thread_local tally *own_tally;
disk_metrics disk_tally;

tally *tally_enrol(void) {
    enrolled *fresh = calloc(1, sizeof *fresh);
    if (fresh == NULL) return &spare.tally;
    fresh->next = everyone;
    while (!atomic_compare_exchange_weak(&everyone, &fresh->next, fresh)) continue;
    return own_tally = &fresh->tally;
}

void tally_sum(tally *total) {
    for (enrolled *each = everyone; each != NULL; each = each->next)
        for (size_t at = 0; at < sizeof(tally); at += sizeof(counter)) /* It holds nothing but counters. */
            count_up((counter *)((char *)total + at), *(counter *)((char *)&each->tally + at));
}

const char *operation_name(size_t operation) {
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&znear__request__descriptor, (unsigned)operation);
    return field != NULL ? field->name : "unknown";
}
