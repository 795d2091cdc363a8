/* Where a search starts: at the root of a list, or at the few points that a field's postings name. */
#pragma once

#include "kinds/kind.h"
#include "kinds/morton/list.h"

typedef struct source {
    const list_format *format;
    const block *root;       /* NULL when `points` are the only candidates */
    const point_ref *points; /* each matches the search's filter */
    size_t point_count;
} source;

/* Every match, nearest first. Copies what it needs of `source`. */
znear_status enumerator_open(search *search, const source *source, const reach *reach, const double *point,
                             cursor **out);

/* Starts an enumerator again from another point, keeping its memory. */
znear_status enumerator_restart(cursor *enumerator, const source *source, const double *point);

/* Every match in a region. Copies what it needs of `source`. */
znear_status sweep_open(search *search, const source *source, const region *region, cursor **out);

/* Adds the matches in a region to a tally. */
znear_status sweep_tally(search *search, const source *source, const region *region, tally *tally);
