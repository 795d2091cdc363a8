#include "support/oracle.h"

/* Whole quarter turns are taken off first. In degrees that is exact, and it spares sincosl() its slow reduction. */
static void sine_and_cosine(double degrees, long double *sine, long double *cosine) {
    long quarters = lrint(degrees / 90);
    sincosl((degrees - 90.0L * (long double)quarters) * M_PIl / 180, sine, cosine);
    for (long turns = quarters & 3; turns > 0; turns--) {
        long double turned = -*sine;
        *sine = *cosine;
        *cosine = turned;
    }
}

static void to_sphere(const double *place, long double *v) {
    long double cos_lat, sin_lon, cos_lon;
    sine_and_cosine(place[0], &v[2], &cos_lat);
    sine_and_cosine(place[1], &sin_lon, &cos_lon);
    v[0] = cos_lat * cos_lon;
    v[1] = cos_lat * sin_lon;
}

static long double over_the_globe(const double *from, const double *to) {
    static _Thread_local double origin[2] = {NAN, NAN}; /* A scan measures from one place, whose vector `a` is kept. */
    static _Thread_local long double a[3];
    long double b[3], cross = 0, dot = 0;
    if (from[0] != origin[0] || from[1] != origin[1]) to_sphere(from, a);
    memcpy(origin, from, sizeof origin);
    to_sphere(to, b);
    for (int i = 0; i < 3; i++) {
        long double part = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
        cross += part * part;
        dot += a[i] * b[i];
    }
    return 6371008.8L * atan2l(sqrtl(cross), dot);
}

long double oracle_distance(const oracle_space *space, const double *a, const double *b) {
    if (space->metric == ZNEAR_GEO) return over_the_globe(a, b);
    long double total = 0, dot = 0, aa = 0, bb = 0;
    for (int axis = 0; axis < space->dimension; axis++) {
        long double x = a[axis], y = b[axis], gap = fabsl(x - y);
        if (space->metric == ZNEAR_COSINE) {
            dot += x * y;
            aa += x * x;
            bb += y * y;
        }
        if (space->metric == ZNEAR_DOT) total -= x * y;
        if (space->metric == ZNEAR_LINF && gap > total) total = gap;
        if (space->metric == ZNEAR_L1) total += gap;
        if (space->metric == ZNEAR_L2) total += gap * gap;
        if (space->metric == ZNEAR_MINKOWSKI && gap > 0) total += expl(logl(gap) * space->p);
    }
    if (space->metric == ZNEAR_COSINE) return fmaxl(0, 1 - dot / sqrtl(aa * bb));
    return space->metric == ZNEAR_L2          ? sqrtl(total)
           : space->metric == ZNEAR_MINKOWSKI ? expl(logl(total) / space->p)
                                              : total;
}

long double oracle_tolerance(const oracle_space *space, long double distance) {
    return space->metric == ZNEAR_GEO ? 1e-7L : space->metric == ZNEAR_COSINE ? 1e-14L : distance * 1e-14L + 2e-323L;
}

long double oracle_tolerance_between(const oracle_space *space, const double *a, const double *b,
                                     long double distance) {
    if (space->metric != ZNEAR_DOT) return oracle_tolerance(space, distance);
    long double magnitude = 0;
    for (int axis = 0; axis < space->dimension; axis++) magnitude += fabsl((long double)a[axis] * b[axis]);
    return magnitude * 1e-14L + space->dimension * 0x1p-1074L;
}

bool oracle_in_box(const oracle_space *space, const double *point, const double *low, const double *high) {
    for (int axis = 0; axis < (space->metric == ZNEAR_GEO ? 1 : space->dimension); axis++)
        if (point[axis] < low[axis] || point[axis] > high[axis]) return false;
    if (space->metric != ZNEAR_GEO || fabs(point[0]) == 90) return true;
    bool crosses = low[1] > high[1];
    for (int turns = -1; turns <= 1; turns++) { /* A longitude is the same a whole turn on. */
        long double lon = point[1] + 360.0L * turns;
        if (turns != 0 && fabs(point[1]) != 180) continue;
        if (fabsl(lon) <= 180 && (crosses ? lon >= low[1] || lon <= high[1] : lon >= low[1] && lon <= high[1]))
            return true;
    }
    return false;
}

static double coordinate(scatter scatter, randomness *random, size_t turn, int axis, uint64_t shared) {
    double plain = random_between(random, -1, 1);
    randomness centre = {shared % 5 * 100 + axis};
    switch (scatter) {
    case SCATTER_CLUSTERS: return random_between(&centre, -50, 50) + plain * pow(10, -2.0 * (double)(shared % 5));
    case SCATTER_DUPLICATES:
        return shared % 16 == 0
                   ? plain
                   : (double)(int)random_between(&centre, -2, 2) * (plain < 0 && shared % 5 == 0 ? -0.0 : 1);
    case SCATTER_LINE: return axis == 0 ? -7 : (double)(shared % 1000) / 8;
    case SCATTER_GRID: return (double)random_below(random, 9) / 4 - 1;
    case SCATTER_SORTED: return (double)turn / 64 + (axis > 0 ? plain : 0);
    case SCATTER_OFFSET: return 4918340.25 * (axis % 2 == 0 ? 1 : -1) + plain / 100;
    case SCATTER_TINY: return plain * (shared % 4 == 0 ? 1e-321 : 1e-200);
    case SCATTER_HUGE: return shared % 32 == 0 ? copysign(1e150, plain) : plain * 1e149;
    case SCATTER_OUTLIERS:
        return shared % 25 == 0 && one_in(random, 2) ? plain * pow(10, (double)random_below(random, 150)) : plain;
    case SCATTER_SCALES: return ldexp(plain, (int)(shared % 1500) - 1040);
    default: return plain * 80;
    }
}

/* Wraps numbers onto the globe, with some crowding at the poles and the 180th meridian. */
static void to_place(scatter scatter, randomness *random, double *point) {
    point[0] = fmod(point[0], 90);
    point[1] = fmod(scatter == SCATTER_UNIFORM ? point[1] * 2.25 : point[1], 180);
    if (scatter == SCATTER_GRID) {
        point[0] *= 90;
        point[1] *= 180;
    }
    if (scatter == SCATTER_OUTLIERS && one_in(random, 2)) point[0] = copysign(90, point[0]) - point[0];
    if (scatter == SCATTER_OUTLIERS || scatter == SCATTER_TINY) point[1] = copysign(180, point[1]) - point[1];
}

void scatter_point(scatter scatter, const oracle_space *space, randomness *random, size_t turn, double *point) {
    uint64_t shared = random_bits(random);
    bool zero = true;
    for (int axis = 0; axis < space->dimension; axis++)
        zero &= (point[axis] = coordinate(scatter, random, turn, axis, shared)) == 0;
    if (space->metric == ZNEAR_GEO) to_place(scatter, random, point);
    if (space->metric == ZNEAR_COSINE && zero) point[0] = 1;
}
