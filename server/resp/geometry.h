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

enum { REDIS_SCORE_BITS = 52, REDIS_RIM_BOXES = 3 };

/* Every place has a score below this, except on the rim. */
#define REDIS_SCORES (UINT64_C(1) << REDIS_SCORE_BITS)

typedef struct geo_box {
    position low, high;
} geo_box;

/* Off the rim, exactly the places with a score from `first` to `last`, which make an aligned block. */
geo_box redis_box_of_scores(uint64_t first, uint64_t last);

/* The rim is where those boxes and the scores disagree: the 180th meridian, the south pole, and Redis's northern limit
 * with all beyond it. */
void redis_rim(geo_box boxes[REDIS_RIM_BOXES]);

enum { GEOHASH_BYTES = 11 };

void redis_geohash(position place, char text[GEOHASH_BYTES]);
