#include "geometry/extent.h"

/* Far more than the relative error of any distance. */
static const double SLACK = 1e-9;

extent extent_of_box(const space *space, const double *low, const double *high) {
    extent bounds = {{(float)low[0], 0}, {(float)high[0], 0}};
    if (space->width == 1) return bounds;
    bool goes_round = space->metric == ZNEAR_GEO &&
                      (low[1] > high[1] || low[1] <= -180 || high[1] >= 180 || low[0] <= -90 || high[0] >= 90);
    bounds.low[1] = goes_round ? -180 : (float)low[1];
    bounds.high[1] = goes_round ? 180 : (float)high[1];
    return bounds;
}

static extent extent_of_cap(const space *space, const double *centre, double radius) {
    const double degree = 180 / M_PI;
    double angle = MIN(radius / ZNEAR_EARTH_RADIUS * (1 + SLACK) + 1e-14, M_PI), north = angle * degree;
    double sine = sin(angle) / sin((90 - fabs(centre[0])) / degree) * (1 + SLACK);
    double east = sine < 1 ? asin(sine) * degree : 360;
    double low[] = {MAX(centre[0] - north, -90), centre[1] - east};
    double high[] = {MIN(centre[0] + north, 90), centre[1] + east};
    return extent_of_box(space, low, high);
}

extent extent_of_ball(const space *space, const double *centre, double radius) {
    if (space->metric == ZNEAR_COSINE || space->metric == ZNEAR_DOT) return extent_of_everything();
    if (space->metric == ZNEAR_GEO) return extent_of_cap(space, centre, radius);
    double low[2] = {0}, high[2] = {0};
    for (int axis = 0; axis < MIN(space->width, 2); axis++) {
        double reach = radius * (1 + SLACK) + fabs(centre[axis]) * 0x1p-23 + 0x1p-149; /* The centre may be rounded. */
        low[axis] = centre[axis] - reach;
        high[axis] = centre[axis] + reach;
    }
    return extent_of_box(space, low, high);
}
