/* The three reads of a `reader`, on the blocks below a root. */
#pragma once

#include "kinds/kind.h"
#include "kinds/morton/list/block.h"

typedef struct source {
    const list_format *format;
    const block *root;
} source;

/* Cursors copy what they need of `source`. */
znear_status source_nearest(search *search, const source *source, const asking *asked);
znear_status source_open_nearest(search *search, const source *source, const reach *reach, const double *point,
                                 cursor **out);
znear_status source_open_range(search *search, const source *source, const region *region, cursor **out);
