/* A base, and what has changed since it was built. */
#pragma once

#include "kinds/layered/base.h"
#include "kinds/morton/postings.h"

/* Among a version's roots, those of the base's postings follow those of the recent points. */
enum { BASE_POSTINGS_ROOT = 1 + ZNEAR_MAX_INDEXED_FIELDS };

_Static_assert(MAX_SHIFTS >= (int)ZNEAR_MAX_INDEXED_FIELDS, "a version has roots for the postings of both layers");

typedef struct layered {
    index_context *context;
    const base_kind *base_kind;
    base *base; /* NULL until a load() has brought points; it never changes after that */
    index_impl *recent;
    postings postings; /* of the base's rows that have no tombstone, by their present values */

    /* Only the writer uses these. Readers find their version's values in their roots. */
    tombstones deleted;
    overlay overlay;
    size_t deleted_count, recent_count;
    cell soonest;

    /* The search for a later `soonest`: no point in the pages before `next_page` expires before `soonest_seen`. */
    size_t next_page;
    cell soonest_seen;
} layered;
