/* Balls in a space of vectors, as release 1 judged them.
 *
 * A log of format 1 holds a delete's ball, and not the ids that it deleted. That release added up a distance in another
 * order, so a point on the edge would now fall on the other side, and come back or be lost. */
#pragma once

#include "space/space.h"

/* Whether release 1 could have logged these regions, and measured them otherwise. */
bool format_1_balls_differ(const space *space, const znear_regions *regions);

/* A region that holds all that the ball takes. It borrows from `balls`, and keeps its radius in `radius`. */
znear_regions format_1_ball_cover(const space *space, const znear_regions *balls, size_t which, double *radius);

/* With `outside` applied. The point is as it lies in a page. */
bool format_1_ball_takes(const space *space, const znear_regions *balls, size_t which, const double *point);
