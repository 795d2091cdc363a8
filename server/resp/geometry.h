/* Redis's geometry: its sphere, its box, and the geohash that is a member's score. Distances are in its metres. */
#pragma once

#include "base/base.h"

#define REDIS_EARTH_RADIUS 6372797.560856
#define REDIS_MAX_LATITUDE 85.05112878

/* Redis's metres in one of the engine's. Both are spheres, so orders of distance are the same. */
#define REDIS_SCALE (REDIS_EARTH_RADIUS / ZNEAR_EARTH_RADIUS)

/* Laid out as the engine's geo points are. */
typedef struct position {
    double lat, lon;
} position;

double redis_distance(position a, position b);

/* BYBOX. Its width is measured between two places at the latitude of the point that is tested. */
typedef struct redis_box {
    position centre;
    double width, height;
} redis_box;

bool redis_box_holds(const redis_box *box, position place);

/* No point of the box is farther from its centre. */
double redis_box_reach(const redis_box *box);

/* The corners of a box in latitude and longitude around it, which may cross the 180th meridian. */
void redis_box_bounds(const redis_box *box, position *low, position *high);

/* The direction of the mean of the vertices as unit vectors, from which BYPOLYGON measures. */
position redis_polygon_centre(const double *lat, const double *lon, size_t count);

/* A latitude past Redis's limit counts as that limit. */
uint64_t redis_score(position place);

enum { GEOHASH_BYTES = 11 };

void redis_geohash(position place, char text[GEOHASH_BYTES]);
