/* The coordinates in which a polytope is round: y = to_frame·(x - origin), with the origin deep inside and the polytope
 * about 2 wide on each axis. Thin, tiny and far-off polytopes all look alike there.
 *
 * In the frame a halfspace is gauge·y <= 1. Where every gauge is at most 1 + s, the point is in the polytope grown by
 * 1 + s about the origin, and so within s times its distance from the origin, however sharp the corners are. */
#pragma once

#include "polytope/budget.h"
#include "polytope/halfspace.h"

typedef struct affine_frame {
    int dims;
    double origin[MAX_AXES];
    double to_frame[MAX_AXES][MAX_AXES];
    double axes[MAX_AXES][MAX_AXES];      /* the inverse: axes[k] is the step in x for one unit of y[k] */
    double low[MAX_AXES], high[MAX_AXES]; /* a box around the polytope */
    double radius;                        /* no point of the polytope is farther from the origin, in x */
    double blur;                          /* the most that rounding moves gauge·y for a point of the box */
} affine_frame;

/* `gauges` has room for dims + 2 numbers per halfspace. It is left with rows of dims + 1: a gauge, and then 1. */
znear_status frame_fit(const halfspaces *given, build_budget *budget, affine_frame *frame, double *gauges);

/* No point of this box is farther from the origin, in x. */
double frame_max_norm(const affine_frame *frame, const double *low, const double *high);

INLINE void frame_turn(const affine_frame *frame, int dims, const double *vector, double *turned) {
    for (int k = 0; k < dims; k++) turned[k] = inner_product(dims, frame->to_frame[k], vector);
}

INLINE void frame_place(const affine_frame *frame, int dims, const double *point, double *placed) {
    double offset[MAX_AXES] = {0};
    for (int k = 0; k < dims; k++) offset[k] = point[k] - frame->origin[k];
    frame_turn(frame, dims, offset, placed);
}
