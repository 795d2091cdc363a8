/* Searching a short list of points, each known to match, in place of a structure. */
#pragma once

#include "kinds/kind.h"

/* One allocation; release it with znear_free(). */
typedef struct listed {
    size_t count;
    point_ref refs[];
} listed;

/* Empty, with room for `most`. NULL if memory ran out. */
listed *listed_new(size_t most);

/* Keeps the points that pass the filter, once each. */
void listed_sift(listed *points, const filter *filter, bool may_repeat);

/* It searches search->listed, of which its cursors copy what they need. */
extern const reader listed_reader;
