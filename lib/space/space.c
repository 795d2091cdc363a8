#include "space/space.h"

#include <float.h>

/* Far more than the relative error of any distance or gap, and far less than matters to pruning. */
static const double SLACK = 0x1p-44;

/* Picks the norm closest to the p-norm, with the constants that bound one by the other. */
static void bound_minkowski(space *space) {
    double p = space->p;
    space->norm = p < 4.0 / 3 ? NORM_L1 : p < 4 ? NORM_L2 : NORM_LINF;
    double inverse = space->norm == NORM_L1 ? 1 : space->norm == NORM_L2 ? 0.5 : 0;
    double ratio = pow(space->dims, 1 / p - inverse);
    space->below = MIN(ratio, 1);
    space->above = MAX(ratio, 1);
}

znear_status space_init(space *space, const znear_config *config, bool is_vectors) {
    int width = config->dimension;
    if ((unsigned)config->precision > ZNEAR_SINGLE_PRECISION)
        return FAIL(ZNEAR_EINVAL, "there is no precision %d", (int)config->precision);
    *space = (struct space){
        .metric = config->metric, .width = width, .dims = width, .below = 1, .above = 1, .is_vectors = is_vectors};
    space->rounds = is_vectors && config->precision == ZNEAR_SINGLE_PRECISION;
    space->single = space->rounds || (is_vectors && !config->stores_doubles);
    switch (config->metric) {
    case ZNEAR_L2: break;
    case ZNEAR_L1: space->norm = NORM_L1; break;
    case ZNEAR_LINF: space->norm = NORM_LINF; break;
    case ZNEAR_MINKOWSKI:
        if (!(config->p >= 1 && isfinite(config->p)))
            return FAIL(ZNEAR_EINVAL, "the exponent p must be a finite number from 1 up, not %g", config->p);
        space->p = config->p;
        bound_minkowski(space);
        break;
    case ZNEAR_GEO:
        if (width != 2) return FAIL(ZNEAR_EINVAL, "a geo point has 2 coordinates, not %d", width);
        space->dims = 3;
        space->fuzz = 1e-14;
        break;
    case ZNEAR_COSINE: space->fuzz = is_vectors ? 1e-6 : 2e-14; break; /* Vectors mostly use a dot product. */
    case ZNEAR_DOT: break;
    default: return FAIL(ZNEAR_EINVAL, "there is no metric %d", (int)config->metric);
    }
    return ZNEAR_OK;
}

static double largest_coordinate(const space *space) {
    return space->rounds ? FLT_MAX : ZNEAR_MAX_COORDINATE;
}

static bool is_zero(const space *space, const double *point) {
    for (int axis = 0; axis < space->width; axis++)
        if (space_round(space, point[axis]) != 0) return false;
    return true;
}

znear_status space_check_point(const space *space, const double *point) {
    if (space->metric == ZNEAR_GEO) {
        if (!(fabs(point[0]) <= 90)) return FAIL(ZNEAR_EINVAL, "latitude %.15g is not within ±90", point[0]);
        if (!(fabs(point[1]) <= 180)) return FAIL(ZNEAR_EINVAL, "longitude %.15g is not within ±180", point[1]);
        return ZNEAR_OK;
    }
    for (int axis = 0; axis < space->width; axis++) {
        if (!(fabs(point[axis]) <= largest_coordinate(space)))
            return FAIL(ZNEAR_EINVAL, "coordinate %d is %g, not a finite number within ±%s", axis, point[axis],
                        space->rounds ? "3.4e38, as an index of single precision stores floats" : "1e150");
    }
    if (space->metric == ZNEAR_COSINE && is_zero(space, point))
        return FAIL(ZNEAR_EINVAL, "a zero vector has no cosine distance");
    return ZNEAR_OK;
}

znear_status space_check_points(const space *space, const double *points, size_t count, const char *noun,
                                size_t first) {
    if (points == NULL && count > 0) return FAIL(ZNEAR_EINVAL, "%s %zu has no coordinates", noun, first);
    bool plain = space->metric != ZNEAR_GEO;                           /* Then one pass clears them all. */
    uint64_t largest = bits_of(largest_coordinate(space)), excess = 0; /* Magnitudes compare as their bits do. */
    for (size_t i = 0; i < count * space->width; i++) excess |= largest - (bits_of(points[i]) & INT64_MAX);
    plain &= excess >> 63 == 0;
    for (size_t i = 0; plain && space->metric == ZNEAR_COSINE && i < count; i++)
        plain = !is_zero(space, points + i * space->width);
    for (size_t i = 0; !plain && i < count; i++) {
        if (space_check_point(space, points + i * space->width) == ZNEAR_OK) continue;
        locate_error(noun, first + i);
        return ZNEAR_EINVAL;
    }
    return ZNEAR_OK;
}

znear_status space_check_distance(const space *space, double distance, const char *noun) {
    if (distance >= space_least_gap(space)) return ZNEAR_OK;
    return FAIL(ZNEAR_EINVAL, "the %s must be %s, not %g", noun, space->metric == ZNEAR_DOT ? "a number" : "0 or more",
                distance);
}

znear_status space_check_eps(const space *space, double eps) {
    if (!(eps >= 0 && isfinite(eps))) return FAIL(ZNEAR_EINVAL, "eps must be a finite number from 0 up, not %g", eps);
    if (eps > 0 && space->metric == ZNEAR_DOT)
        return FAIL(ZNEAR_EINVAL, "eps has no meaning under the metric dot, whose distances may be negative");
    return ZNEAR_OK;
}

double space_least_distance(const space *space, double gap) {
    if (space->metric == ZNEAR_DOT) return gap;
    gap = gap * (1 - SLACK) - space->fuzz - 0x1p-1070;
    if (gap <= 0) return 0;
    switch (space->metric) {
    case ZNEAR_GEO: return 2 * ZNEAR_EARTH_RADIUS * asin(MIN(gap / 2, 1));
    case ZNEAR_COSINE: return gap * gap / 2;
    default: return gap * space->below;
    }
}

static double gap_at(const space *space, double distance, double multiple) {
    switch (space->metric) {
    case ZNEAR_GEO: return 2 * sin(MIN(distance / (2 * ZNEAR_EARTH_RADIUS), M_PI_2));
    case ZNEAR_COSINE: return sqrt(2 * distance);
    default: return distance / multiple;
    }
}

double space_outer_gap(const space *space, double distance) {
    if (space->metric == ZNEAR_DOT) return distance;
    return gap_at(space, distance, space->below) * (1 + SLACK) + space->fuzz + 0x1p-1070;
}

double space_inner_gap(const space *space, double distance) {
    if (space->metric == ZNEAR_DOT) return distance;
    if (space->metric == ZNEAR_GEO && distance > 3.2 * ZNEAR_EARTH_RADIUS) return INFINITY;
    return gap_at(space, distance, space->above) * (1 - SLACK) - space->fuzz - 0x1p-1070;
}

double space_gap_tolerance(const space *space, double eps) {
    switch (space->metric) {
    case ZNEAR_GEO: return 1; /* Near the antipode, arcs differ by far more than their chords do. */
    case ZNEAR_COSINE: return sqrt(1 + eps);
    default: return 1 + eps;
    }
}

double space_box_far_gap(const space *space, const double *key, const double *low, const double *high) {
    double corner[MAX_DIMS];
    for (int axis = 0; axis < space->dims; axis++)
        corner[axis] = key[axis] - low[axis] > high[axis] - key[axis] ? low[axis] : high[axis];
    double gap = space_box_gap(space, key, corner, corner);
    return gap * gap < 2 * LEAST_SAFE_SQUARE ? gap * space->dims : gap;
}
