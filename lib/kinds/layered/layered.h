/* A base, and what has changed since it was built. */
#pragma once

#include "kinds/layered/base.h"

typedef struct layered {
    ground *ground;
    const base_kind *sort;
    base *base; /* NULL until a load() has brought points; it never changes after that */
    structure *recent;

    /* The writer's; readers have them in their roots. */
    marks deleted;
    size_t deleted_count, recent_count;
    cell soonest;
} layered;
