/* Searching a short list of points, each known to match, in place of a structure. */
#pragma once

#include "kinds/kind.h"

/* One allocation; release it with znear_free(). */
typedef struct match_list {
    size_t count;
    point_ref refs[];
} match_list;

/* Empty, with room for `most`. NULL if memory ran out. */
match_list *match_list_new(size_t most);

/* Keeps the points that pass the filter, once each. */
void match_list_filter(match_list *points, const filter *filter, bool may_repeat);

/* Ends a search of search->listed, and returns its status. */
INLINE znear_status match_list_finish(search *search, znear_status status) {
    znear_free(search->listed);
    search->listed = NULL;
    return status;
}

/* It searches search->listed, of which its cursors copy what they need. */
extern const kind_reader match_list_reader;
