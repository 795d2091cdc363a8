/* Trigonometry on the globe, a vector at a time. These are our own Taylor series, since libm is scalar and its last
 * bit varies between machines, which would reorder near ties. All are good to a few units in the last place. */
#pragma once

#include "kernels/simd.h"

/* The sine of an angle within ±90 degrees. */
INLINE doubles sine(doubles degrees) {
    doubles x = degrees * (M_PI / 180), x2 = x * x, x4 = x2 * x2, x8 = x4 * x4;
    doubles first = (-1.0 / 6 + x2 * (1.0 / 120)) + x4 * (-1.0 / 5040 + x2 * (1.0 / 362880));
    doubles second =
        (-1.0 / 39916800 + x2 * (1.0 / 6227020800)) + x4 * (-1.0 / 1307674368000 + x2 * (1.0 / 355687428096000));
    doubles third = -1.0 / 121645100408832000.0 + x2 * (1.0 / 51090942171709440000.0);
    return x + x * x2 * (first + x8 * (second + x8 * third));
}

/* Within ±180 degrees. Exactly 0 at the poles. */
INLINE doubles cosine(doubles degrees) {
    return sine(90 - doubles_abs(degrees));
}

/* The arcsine of x, where x2 is its square and at most 0.001. */
INLINE doubles small_arcsine(doubles x, doubles x2) {
    doubles x4 = x2 * x2;
    return x + x * x2 * ((1.0 / 6 + x2 * (3.0 / 40)) + x4 * (15.0 / 336 + x2 * (105.0 / 3456)));
}

/* The same, where x2 is at most 0.1. The odd and the even terms are summed side by side. */
INLINE doubles middling_arcsine(doubles x, doubles x2) {
    enum { TERMS = 16 };

    double terms[TERMS], ratio = 1;
    doubles x4 = x2 * x2, odd = doubles_all(0), even = odd;
#pragma GCC unroll 16
    for (int n = 1; n <= TERMS; n++) {
        ratio *= (2.0 * n - 1) / (2 * n);
        terms[n - 1] = ratio / (2 * n + 1);
    }
#pragma GCC unroll 8
    for (int n = TERMS - 2; n >= 0; n -= 2) {
        odd = odd * x4 + terms[n];
        even = even * x4 + terms[n + 1];
    }
    return x + x * x2 * (odd + x2 * even);
}

/* The angle in [0, 90°] with this sine and cosine, in radians. Four halvings bring its tangent below 0.1. */
INLINE doubles angle_of(doubles sin, doubles cos) {
    doubles t = sin / (1 + cos);
    for (int halving = 0; halving < 3; halving++) t = t / (1 + doubles_sqrt(1 + t * t));
    doubles t2 = t * t, series = doubles_all(0);
    for (int odd = 15; odd >= 3; odd -= 2) series = 1.0 / odd - t2 * series;
    return 16 * (t - t * t2 * series);
}

/* The long-distance part of great_circle(). It is large and seldom needed, so it is not inlined. */
__attribute__((noinline, unused)) static doubles far_half_angle(doubles lat_sum, doubles half_lon, doubles shrink,
                                                                doubles root) {
    doubles south = sine(lat_sum * 0.5), west = cosine(half_lon);
    doubles rest = south * south + shrink * (west * west);
    return angle_of(root, doubles_sqrt(rest));
}

/* Metres between places, lane by lane, by the haversine. Differences are taken in degrees, so short distances keep
 * their relative precision; long ones also use the haversine of the way round to the antipode, so they keep theirs. */
INLINE doubles great_circle(doubles from_lat, doubles from_lon, doubles from_cos, doubles lat, doubles lon) {
    doubles half_lon = doubles_abs(lon - from_lon) * 0.5;
    half_lon = doubles_min(half_lon, 180 - half_lon);
    doubles north = sine((lat - from_lat) * 0.5), east = sine(half_lon), shrink = cosine(lat) * from_cos;
    doubles haversine = north * north + shrink * (east * east), root = doubles_sqrt(haversine);
    doubles half_angle = small_arcsine(root, haversine);
    if (doubles_below(doubles_all(0.001), haversine) == 0) return half_angle * (2 * ZNEAR_EARTH_RADIUS); /* 400 km */
    half_angle = doubles_select(haversine > 0.001, middling_arcsine(root, haversine), half_angle);
    if (doubles_below(doubles_all(0.1), haversine) != 0) { /* beyond about 4,100 km */
        half_angle =
            doubles_select(haversine > 0.1, far_half_angle(lat + from_lat, half_lon, shrink, root), half_angle);
    }
    return half_angle * (2 * ZNEAR_EARTH_RADIUS);
}

/* Writes the unit vector of a place, and returns the cosine of its latitude. */
INLINE double unit_vector(const double *place, double *vector) {
    double lat = place[0], lon = place[1], folded = MIN(fabs(lon), 180 - fabs(lon));
    double angles[] = {90 - fabs(lat), lat, 90 - fabs(lon), copysign(folded, lon)}, sines[4];
#pragma GCC unroll 2
    for (int first = 0; first < 4; first += DOUBLES) { /* Lane by lane, since a trip through memory would stall. */
        doubles some = {0};
#pragma GCC unroll 4
        for (int lane = 0; lane < MIN(4, DOUBLES); lane++) some[lane] = angles[first + lane];
        some = sine(some);
#pragma GCC unroll 4
        for (int lane = 0; lane < MIN(4, DOUBLES); lane++) sines[first + lane] = some[lane];
    }
    vector[0] = sines[0] * sines[2] + 0.0;
    vector[1] = sines[0] * sines[3] + 0.0;
    vector[2] = sines[1] + 0.0;
    return sines[0];
}

/* The same bits, for a vector's worth of places that lie `stride` doubles apart. */
INLINE void unit_vectors(const double *places, size_t stride, double *vectors) {
    doubles lat, lon;
#pragma GCC unroll 8
    for (int lane = 0; lane < DOUBLES; lane++) {
        lat[lane] = places[lane * stride];
        lon[lane] = places[lane * stride + 1];
    }
    doubles folded = doubles_min(doubles_abs(lon), 180 - doubles_abs(lon)), cos_lat = cosine(lat);
    doubles x = cos_lat * cosine(lon) + 0.0, z = sine(lat) + 0.0;
    doubles y = cos_lat * sine((doubles)((longs)folded | ((longs)lon & INT64_MIN))) + 0.0;
#pragma GCC unroll 8
    for (ptrdiff_t lane = 0; lane < DOUBLES; lane++) {
        vectors[3 * lane] = x[lane];
        vectors[3 * lane + 1] = y[lane];
        vectors[3 * lane + 2] = z[lane];
    }
}
