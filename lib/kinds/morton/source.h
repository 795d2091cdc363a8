/* Where a search starts: at the root of some blocks, or at the few points that a field's postings name. */
#pragma once

#include "kinds/kind.h"
#include "kinds/morton/list.h"

typedef struct source {
    const list_format *format;
    const block *root;       /* NULL when `points` are the only candidates */
    const point_ref *points; /* each matches the search's filter */
    size_t point_count;
} source;

/* The three reads of a `reader`. Cursors copy what they need of `source`. */
znear_status source_nearest(search *search, const source *source, const asking *asked);
znear_status source_open_nearest(search *search, const source *source, const reach *reach, const double *point,
                                 cursor **out);
znear_status source_open_range(search *search, const source *source, const region *region, cursor **out);
