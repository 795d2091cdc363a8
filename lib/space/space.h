/* A metric, reduced to what a search structure needs.
 *
 * Each point has a key: its image in a space where a plain norm ranks neighbours as the metric does. Geo and cosine
 * keys are unit vectors; elsewhere a point is its own key. Structures order, box and prune keys, and call the norm of
 * a difference of keys a gap. Answers are ranked only by the reported distance, which is computed from the points.
 * The conversions between the two round so that pruning by gap never loses an answer. */
#pragma once

#include "base/base.h"

typedef enum norm { NORM_L2, NORM_L1, NORM_LINF } norm;

typedef struct space {
    znear_metric metric;
    double p;
    int width; /* coordinates in a point */
    int dims;  /* coordinates in a key */
    norm norm;
    double below, above; /* Minkowski distances lie between these multiples of the gap; both 1 otherwise */
    double fuzz;         /* the rounding error of a gap between computed keys */
    const struct kernels *kernels;
} space;

/* A query point, ready to be measured from. */
typedef struct probe {
    double point[MAX_DIMS];
    double key[MAX_DIMS];
    double cos_latitude;
} probe;

znear_status space_init(space *space, const znear_config *config);

/* Refuses a point that the metric cannot take. */
znear_status space_check_point(const space *space, const double *point);

/* The same for many; the message names the culprit by `noun` and by its number, counting from `first`. */
znear_status space_check_points(const space *space, const double *points, size_t count, const char *noun, size_t first);

/* Keys of `count` points that lie `stride` doubles apart. Keys never hold -0.0. */
void space_keys(const space *space, const double *points, size_t stride, int count, double *keys);

void space_probe(const space *space, const double *point, probe *probe);

/* The reported distance. */
double space_distance(const space *space, const probe *from, const double *point);

/* No point at least `gap` away is reported nearer than this. */
double space_least_distance(const space *space, double gap);

/* Every point reported within `distance` is at most this gap away. */
double space_outer_gap(const space *space, double distance);

/* Every point less than this gap away is reported nearer than `distance`. */
double space_inner_gap(const space *space, double distance);

/* How much nearer in gap a block must promise to be before a search with this `eps` needs to open it. */
double space_gap_tolerance(const space *space, double eps);
