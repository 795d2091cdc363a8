/* A metric, reduced to what a search structure needs.
 *
 * Each point has a key: its image in a space where a plain norm ranks neighbours as the metric does. Geo and cosine
 * keys are unit vectors; elsewhere a point is its own key. Structures order, box and prune keys, and call the norm of
 * a difference of keys a gap. Answers are ranked only by the reported distance, which is computed from the points.
 * The conversions between the two round so that pruning by gap never loses an answer.
 *
 * A space of vectors has up to thousands of coordinates to a point. It has the same gaps, but its keys are never
 * stored.
 *
 * No norm ranks as dot does. There a gap is the reported distance itself, and so may be negative. */
#pragma once

#include "base/base.h"

/* A coordinate that is stored as a float. Pages hold two in each of their 8-byte words. */
typedef float single __attribute__((may_alias));

/* A coordinate of a point as it lies in a page. */
INLINE double stored_coordinate(bool is_single, const double *point, ptrdiff_t axis) {
    return is_single ? ((const single *)point)[axis] : point[axis];
}

/* Sums of squares below this may have lost bits to underflow. Coordinates are bounded, so none overflows. */
static const double LEAST_SAFE_SQUARE = 0x1p-960;

typedef enum norm { NORM_L2, NORM_L1, NORM_LINF } norm;

typedef struct space {
    znear_metric metric;
    double p;
    int width; /* coordinates in a point */
    int dims;  /* coordinates in a key */
    norm norm;
    double below, above; /* Minkowski distances lie between these multiples of the gap; both 1 otherwise */
    double fuzz;         /* the rounding error of a gap between computed keys */
    bool is_vectors;
    bool single; /* its vectors are stored as floats */
    bool
        rounds; /* they and the queries are rounded to floats; otherwise `single` lasts only while that loses nothing */
    double shift; /* added to every coordinate of a stored key */
    const struct kernels *kernels;
} space;

/* A query point, ready to be measured from. */
typedef struct probe {
    double point[MAX_DIMS];
    double key[MAX_DIMS];
    double cos_latitude;
    const double *vector; /* in a space of vectors, just this is set: the point, borrowed and not yet rounded */
} probe;

/* Leaves `kernels` for the caller to set. */
znear_status space_init(space *space, const znear_config *config, bool is_vectors);

/* Whether a point that is not all floats would make it store doubles. */
INLINE bool space_can_widen(const space *space) {
    return space->single && !space->rounds;
}

INLINE double round_to_float(double value) {
    volatile float rounded = (float)value; /* GCC 12 can drop two of these conversions that it has vectorised. */
    return rounded;
}

/* A coordinate that a caller gave, as the space takes it. */
INLINE double space_round(const space *space, double coordinate) {
    return space->rounds ? round_to_float(coordinate) : coordinate;
}

/* Refuses a point that the metric cannot take. */
znear_status space_check_point(const space *space, const double *point);

/* Whether a stored key is just its point, with no negative zero. */
INLINE bool space_keys_are_points(const space *space) {
    return space->metric != ZNEAR_GEO && space->metric != ZNEAR_COSINE && space->shift == 0;
}

/* A quick yes for the commonest points. */
INLINE bool space_plainly_takes(const space *space, const double *point) {
    if (point == NULL) return false;
    if (space->metric == ZNEAR_GEO) return (fabs(point[0]) <= 90) & (fabs(point[1]) <= 180);
    return space->metric == ZNEAR_L2 && (space->width == 2 || space->width == 3) &&
           fabs(point[0]) + fabs(point[1]) + fabs(point[space->width - 1]) < 0x1p100;
}

/* The same for many; the message names the culprit by `noun` and by its number, counting from `first`. */
znear_status space_check_points(const space *space, const double *points, size_t count, const char *noun, size_t first);

/* No gap or distance is less. */
INLINE double space_least_gap(const space *space) {
    return space->metric == ZNEAR_DOT ? -INFINITY : 0;
}

/* Refuses a cap or a radius that is no distance in this space. The message calls it `noun`. */
znear_status space_check_distance(const space *space, double distance, const char *noun);

/* Refuses an eps that is out of range, or that has no meaning in this space. */
znear_status space_check_eps(const space *space, double eps);

/* No point at least `gap` away is reported nearer than this. */
double space_least_distance(const space *space, double gap);

/* Every point reported within `distance` is at most this gap away. */
double space_outer_gap(const space *space, double distance);

/* Every point less than this gap away is reported nearer than `distance`. */
double space_inner_gap(const space *space, double distance);

/* How much nearer in gap a block must promise to be before a search with this `eps` needs to open it. */
double space_gap_tolerance(const space *space, double eps);

/* At most the gap from a key to any key in a box, whose sides may be infinite. */
INLINE double box_gap(norm norm, int dims, const double *key, const double *low, const double *high) {
    double total = 0, largest = 0;
    for (int axis = 0; axis < dims; axis++) {
        double side = MAX(low[axis] - key[axis], key[axis] - high[axis]);
        side = MAX(side, 0);
        total += norm == NORM_L2 ? side * side : side;
        largest = MAX(largest, side);
    }
    if (norm == NORM_L2) return total < LEAST_SAFE_SQUARE ? largest : sqrt(total);
    return norm == NORM_L1 ? total : largest;
}

INLINE double space_box_gap(const space *space, const double *key, const double *low, const double *high) {
    return box_gap(space->norm, space->dims, key, low, high);
}

/* At least the gap to every key in it. */
double space_box_far_gap(const space *space, const double *key, const double *low, const double *high);
