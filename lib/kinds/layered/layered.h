/* A base, and what has changed since it was built. */
#pragma once

#include "kinds/layered/base.h"

typedef struct layered {
    index_context *context;
    const base_kind *base_kind;
    base *base; /* NULL until a load() has brought points; it never changes after that */
    index_impl *recent;

    /* Only the writer uses these. Readers find their version's values in their roots. */
    tombstones deleted;
    size_t deleted_count, recent_count;
    cell soonest;
} layered;
