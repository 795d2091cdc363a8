/* The members that a watch of a region or of zones starts with, listed lazily from a snapshot by the watch's reader. */
#pragma once

#include "geometry/extent_grid.h"
#include "index/watch/watch.h"

typedef struct first_answer first_answer;

/* Of the points in each of the areas, which it holds, as the index is now. The caller has the index's lock. */
znear_status first_answer_new(znear_index *index, int64_t now, fence *const *areas, size_t count, first_answer **out);

void first_answer_free(first_answer *answer); /* accepts NULL */

/* The enters that about half a millisecond finds. The last part is `synced`. */
znear_status first_answer_next(first_answer *answer, const watch *watch, part **out);

/* Its own, which grow with the number of areas and stay the same until it is freed. Accepts NULL. */
size_t first_answer_bytes(const first_answer *answer);

/* As znear_footprint.pinned. */
size_t first_answer_pinned(const first_answer *answer);
