/* Exact search of vectors: a scan of their codes, which measures only the points that those cannot rule out. */
#pragma once

#include "kinds/search/best.h"
#include "kinds/vectors/codebook.h"

typedef struct scroll {
    folio folio;
    const codebook *book; /* of size 0 if there are no codes */
    const char *blocks;   /* NULL if each page's two lie just before it */
} scroll;

/* A query, ready for both sorts of comparison. */
typedef struct sight {
    code code;
    probe probe;
} sight;

void sight_init(sight *sight, const space *space, const codebook *book, const double *point);

/* Offers every point that may be good enough. */
znear_status scroll_scan(const scroll *scroll, search *search, const sight *from, best *best);

typedef struct scroll_scout {
    scout scout;
    const codebook *book;
    const char *blocks;
    code from;
} scroll_scout;

/* `point` may be NULL, if no gaps will be asked for. */
void scroll_scout_init(scroll_scout *scout, const scroll *scroll, const double *point);

/* The last two reads of a `reader`. */
znear_status scroll_open_nearest(const scroll *scroll, search *search, const reach *reach, const double *point,
                                 cursor **out);
znear_status scroll_open_range(const scroll *scroll, search *search, const region *region, cursor **out);
