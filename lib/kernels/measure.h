/* Keys and reported distances of points stored as doubles. This is the one place that defines them. */
#pragma once

#include "kernels/sphere.h"
#include "records/page.h"
#include "space/space.h"

INLINE double sum_of_squares(int width, const double *a, const double *b, double scale) {
    double sum = 0;
    for (int axis = 0; axis < width; axis++) {
        double difference = (a[axis] - b[axis]) * scale;
        sum += difference * difference;
    }
    return sum;
}

INLINE double euclidean(int width, const double *a, const double *b) {
    double sum = sum_of_squares(width, a, b, 1);
    return UNLIKELY(sum < LEAST_SAFE_SQUARE) ? sqrt(sum_of_squares(width, a, b, 0x1p600)) * 0x1p-600 : sqrt(sum);
}

INLINE double manhattan(int width, const double *a, const double *b) {
    double sum = 0;
    for (int axis = 0; axis < width; axis++) sum += fabs(a[axis] - b[axis]);
    return sum;
}

INLINE double chebyshev(int width, const double *a, const double *b) {
    double most = 0;
    for (int axis = 0; axis < width; axis++) most = MAX(most, fabs(a[axis] - b[axis]));
    return most;
}

static inline double power(double x, double p) {
    if (p > 64 || p != (int)p) return pow(x, p);
    double result = 1;
    for (int rest = (int)p; rest > 0; rest /= 2, x *= x)
        if (rest % 2 == 1) result *= x;
    return result;
}

static inline double minkowski(int width, double p, const double *a, const double *b) {
    if (p == 1) return manhattan(width, a, b);
    if (p == 2) return euclidean(width, a, b);
    double most = chebyshev(width, a, b), sum = 0;
    if (most == 0) return 0;
    for (int axis = 0; axis < width; axis++) sum += power(fabs(a[axis] - b[axis]) / most, p);
    return most * pow(sum, 1 / p);
}

static inline void direction(int width, const double *point, double *unit) {
    static const double zero[MAX_DIMS];
    double most = chebyshev(width, point, zero);
    for (int axis = 0; axis < width; axis++) unit[axis] = point[axis] / most;
    double length = euclidean(width, unit, zero);
    for (int axis = 0; axis < width; axis++) unit[axis] = unit[axis] / length + 0.0;
}

/* Half the squared chord is 1 - cos, without the cancellation at small angles. */
static inline double cosine_distance(int width, const double *from_unit, const double *point) {
    double unit[MAX_DIMS];
    direction(width, point, unit);
    return sum_of_squares(width, from_unit, unit, 1) / 2;
}

/* Returns the cosine of a geo point's latitude. */
INLINE double key_of(znear_metric metric, int width, int dims, const double *point, double *key) {
    if (metric == ZNEAR_GEO) return unit_vector(point, key);
    if (metric == ZNEAR_COSINE)
        direction(width, point, key);
    else
        for (int axis = 0; axis < dims; axis++) key[axis] = point[axis] + 0.0;
    return 0;
}

INLINE void probe_at(znear_metric metric, int width, int dims, const double *point, probe *probe) {
    for (int axis = 0; axis < width; axis++) probe->point[axis] = point[axis];
    probe->cos_latitude = key_of(metric, width, dims, point, probe->key);
}

INLINE void measure_geo(const probe *from, const double *const *points, int count, double *distances) {
    for (int first = 0; first < count; first += DOUBLES) {
        doubles lat, lon;
#pragma GCC unroll 8
        for (int lane = 0; lane < DOUBLES; lane++) {
            const double *point = points[MIN(first + lane, count - 1)];
            lat[lane] = point[0];
            lon[lane] = point[1];
        }
        *(doubles *)(distances + first) = great_circle(doubles_all(from->point[0]), doubles_all(from->point[1]),
                                                       doubles_all(from->cos_latitude), lat, lon);
    }
}

/* `distances` has room for `count` rounded up to whole vectors. Pass constants where you have them. */
INLINE void measure(znear_metric metric, int width, double p, const probe *from, const double *const *points, int count,
                    double *distances) {
    if (metric == ZNEAR_GEO) {
        measure_geo(from, points, count, distances);
        return;
    }
    for (int i = 0; i < count; i++) {
        switch (metric) {
        case ZNEAR_L2: distances[i] = euclidean(width, from->point, points[i]); break;
        case ZNEAR_L1: distances[i] = manhattan(width, from->point, points[i]); break;
        case ZNEAR_LINF: distances[i] = chebyshev(width, from->point, points[i]); break;
        case ZNEAR_COSINE: distances[i] = cosine_distance(width, from->key, points[i]); break;
        default: distances[i] = minkowski(width, p, from->point, points[i]);
        }
    }
}

enum { MEASURED_AT_ONCE = 64 };

/* The same for up to MEASURED_AT_ONCE points, each from a probe of its own. */
INLINE void measure_each(znear_metric metric, int width, double p, const probe *const *from,
                         const double *const *points, int count, double *distances) {
    if (metric != ZNEAR_GEO) {
        for (int i = 0; i < count; i++) measure(metric, width, p, from[i], points + i, 1, distances + i);
        return;
    }

    struct {
        double from_lat[MEASURED_AT_ONCE], from_lon[MEASURED_AT_ONCE], from_cos[MEASURED_AT_ONCE];
        double lat[MEASURED_AT_ONCE], lon[MEASURED_AT_ONCE];
    } all;

    for (int lane = 0; lane < (int)round_up(count, DOUBLES); lane++) {
        int i = MIN(lane, count - 1);
        all.from_lat[lane] = from[i]->point[0];
        all.from_lon[lane] = from[i]->point[1];
        all.from_cos[lane] = from[i]->cos_latitude;
        all.lat[lane] = points[i][0];
        all.lon[lane] = points[i][1];
    }
    for (int at = 0; at < count; at += DOUBLES)
        *(doubles *)(distances + at) =
            great_circle(*(doubles *)(all.from_lat + at), *(doubles *)(all.from_lon + at),
                         *(doubles *)(all.from_cos + at), *(doubles *)(all.lat + at), *(doubles *)(all.lon + at));
}

/* What a kernel is specialised for. Kernels take one by value, so that constant members fold away. */
typedef struct kernel_shape {
    znear_metric metric;
    norm norm;
    int width, dims;
} kernel_shape;

#define SHAPE_geo(space) ((kernel_shape){ZNEAR_GEO, NORM_L2, 2, 3})
#define SHAPE_plane(space) ((kernel_shape){ZNEAR_L2, NORM_L2, 2, 2})
#define SHAPE_solid(space) ((kernel_shape){ZNEAR_L2, NORM_L2, 3, 3})
#define SHAPE_euclidean(space) ((kernel_shape){(space)->metric, NORM_L2, (space)->width, (space)->dims})
#define SHAPE_any(space) ((kernel_shape){(space)->metric, (space)->norm, (space)->width, (space)->dims})

/* Runs CALL(name) with the name of the narrowest shape that fits the space. */
#define WITH_SHAPE(space, CALL)                                                                                        \
    do {                                                                                                               \
        if ((space)->metric == ZNEAR_GEO)                                                                              \
            CALL(geo);                                                                                                 \
        else if ((space)->metric == ZNEAR_L2 && (space)->width == 3)                                                   \
            CALL(solid);                                                                                               \
        else if ((space)->metric == ZNEAR_L2 && (space)->width == 2)                                                   \
            CALL(plane);                                                                                               \
        else if ((space)->norm == NORM_L2)                                                                             \
            CALL(euclidean);                                                                                           \
        else                                                                                                           \
            CALL(any);                                                                                                 \
    } while (0)
