#include "index/write/format_1_balls.h"

enum { PARTS = 16 }; /* An axis adds to the partial sum of its number modulo this. */

bool format_1_balls_differ(const space *space, const znear_regions *regions) {
    return regions->shape == ZNEAR_BALL && space->is_vectors && space->rounds && space->metric != ZNEAR_DOT;
}

znear_regions format_1_ball_cover(const space *space, const znear_regions *balls, size_t which, double *radius) {
    const double margin = 1e-9; /* far above the rounding error of either release */
    if (balls->outside) return (znear_regions){ZNEAR_EVERYWHERE};
    *radius = balls->radii[which] * (1 + margin) + margin;
    return (znear_regions){ZNEAR_BALL, 1, balls->centres + which * space->width, radius};
}

static double total_of(double *parts) {
    for (int half = PARTS / 2; half > 0; half /= 2)
        for (int part = 0; part < half; part++) parts[part] += parts[part + half];
    return parts[0];
}

static double distance_between(const space *space, const double *centre, const double *point) {
    double gaps[PARTS] = {0}, products[PARTS] = {0}, point_squares[PARTS] = {0}, centre_squares[PARTS] = {0};
    for (int axis = 0; axis < space->width; axis++) {
        double x = stored_coordinate(space->single, point, axis), y = round_to_float(centre[axis]);
        gaps[axis % PARTS] += (x - y) * (x - y);
        products[axis % PARTS] += x * y;
        point_squares[axis % PARTS] += x * x;
        centre_squares[axis % PARTS] += y * y;
    }
    if (space->metric != ZNEAR_COSINE) return sqrt(total_of(gaps));
    double distance = 1 - total_of(products) / sqrt(total_of(centre_squares) * total_of(point_squares));
    return MIN(MAX(distance, 0), 2);
}

bool format_1_ball_takes(const space *space, const znear_regions *balls, size_t which, const double *point) {
    bool is_inside = distance_between(space, balls->centres + which * space->width, point) <= balls->radii[which];
    return is_inside != balls->outside;
}
