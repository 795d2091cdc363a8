/* On which side of a line a point of the plane lies, exactly, for all coordinates that an index takes. */
#pragma once

#include "base/base.h"

/* Bounds on what rounding does to a determinant: a share of its terms' sizes, and what they may lose to underflow. */
static const double ORIENTATION_ERROR = 0x1p-50, ORIENTATION_UNDERFLOW = 0x1p-1000;

int exact_orientation(const double *a, const double *b, const double *point);

/* 1 if the point is left of the line from a to b, -1 if it is right of it, and 0 if it is on it. */
INLINE int orientation(const double *a, const double *b, const double *point) {
    double left = (b[0] - a[0]) * (point[1] - a[1]);
    double right = (b[1] - a[1]) * (point[0] - a[0]);
    double error = ORIENTATION_ERROR * (fabs(left) + fabs(right)) + ORIENTATION_UNDERFLOW;
    if (UNLIKELY(fabs(left - right) <= error)) return exact_orientation(a, b, point);
    return left > right ? 1 : -1;
}
