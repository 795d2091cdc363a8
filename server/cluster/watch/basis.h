/* A watch's basis: which index, fields and zone set its names stood for when its gateway checked it. Each shard must
 * find the same, or a watch that is opened during a replacement or an alter would start with some of each version. */
#pragma once

#include "api/call.h"

typedef struct watch_basis {
    uint64_t hash;
    size_t field_count; /* fields that are added later do not count */
} watch_basis;

/* Of a watch that names no field and no zone set. */
static inline watch_basis watch_basis_of_index(uint64_t creation_version) {
    return (watch_basis){creation_version};
}

/* Of the call's watch, whose index is in the workspace's lease. It counts at most `most_fields`. */
watch_basis watch_basis_of(const call *call, size_t most_fields);

/* Leases the call's index, and refuses another basis as UNAVAILABLE. */
bool watch_check_basis(call *call, watch_basis wanted);
