#include "resp/geometry.h"

#include <math.h>

static const double RADIANS = M_PI / 180;

static double half_sine(double degrees) {
    return sin(degrees * RADIANS / 2);
}

double redis_distance(position a, position b) {
    double north = half_sine(b.lat - a.lat);
    double east = half_sine(b.lon - a.lon);
    double haversine = north * north + cos(a.lat * RADIANS) * cos(b.lat * RADIANS) * east * east;
    return 2 * REDIS_EARTH_RADIUS * asin(sqrt(fmin(haversine, 1)));
}

/* ---- Boxes and polygons ---- */

/* Bounds are this much too wide, so that rounding loses no point. */
static const double SLACK = 1 + 1e-9, SLACK_DEGREES = 1e-9;

bool redis_box_holds(const redis_box *box, position place) {
    return fabs(place.lat - box->centre.lat) * RADIANS * REDIS_EARTH_RADIUS <= box->height / 2 &&
           redis_distance(place, (position){place.lat, box->centre.lon}) <= box->width / 2;
}

double redis_box_reach(const redis_box *box) {
    return (box->width + box->height) / 2 * SLACK + SLACK_DEGREES * RADIANS * REDIS_EARTH_RADIUS;
}

void redis_box_bounds(const redis_box *box, position *low, position *high) {
    position centre = box->centre;
    double half_height = box->height / 2 / REDIS_EARTH_RADIUS / RADIANS + SLACK_DEGREES;
    *low = (position){fmax(centre.lat - half_height, -90), -180};
    *high = (position){fmin(centre.lat + half_height, 90), 180};

    /* It spans the most longitude at its edge nearest to a pole. */
    double least_cosine = cos(fmax(-low->lat, high->lat) * RADIANS);
    double sine = sin(fmin(box->width / 4 / REDIS_EARTH_RADIUS, M_PI / 2)) / least_cosine * SLACK;
    if (sine > 0.99) return;
    double half_width = 2 * asin(sine) / RADIANS + SLACK_DEGREES;
    low->lon = remainder(centre.lon - half_width, 360);
    high->lon = remainder(centre.lon + half_width, 360);
}

position redis_polygon_centre(const double *lat, const double *lon, size_t count) {
    double x = 0, y = 0, z = 0;
    for (size_t i = 0; i < count; i++) {
        x += cos(lat[i] * RADIANS) * cos(lon[i] * RADIANS);
        y += cos(lat[i] * RADIANS) * sin(lon[i] * RADIANS);
        z += sin(lat[i] * RADIANS);
    }
    return (position){atan2(z, hypot(x, y)) / RADIANS, atan2(y, x) / RADIANS};
}

/* ---- Geohashes ---- */

enum { AXIS_BITS = REDIS_SCORE_BITS / 2, CELLS = 1 << AXIS_BITS };

/* As in Redis, the limit itself is in a cell beyond the last. */
static uint32_t cell_of(double degrees, double limit) {
    return (uint32_t)((fmin(fmax(degrees, -limit), limit) + limit) / (2 * limit) * CELLS);
}

static double centre_of_cell(double degrees, double limit) {
    return fmin((cell_of(degrees, limit) + 0.5) / CELLS * 2 * limit - limit, limit);
}

/* Bit i becomes bit 2i. */
static uint64_t spread_bits(uint64_t bits) {
    bits = (bits | bits << 16) & 0x0000ffff0000ffff;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
    bits = (bits | bits << 2) & 0x3333333333333333;
    return (bits | bits << 1) & 0x5555555555555555;
}

static uint64_t interleave(position place, double latitude_limit) {
    return spread_bits(cell_of(place.lon, 180)) << 1 | spread_bits(cell_of(place.lat, latitude_limit));
}

uint64_t redis_score(position place) {
    return interleave(place, REDIS_MAX_LATITUDE);
}

/* The least number of degrees in a cell after the first, with the very rounding of cell_of(). */
static double start_of_cell(uint32_t cell, double limit) {
    double estimate = (double)cell / CELLS * 2 * limit - limit;
    double before = estimate - 1e-12;
    double within = estimate + 1e-12;
    for (double middle = estimate; middle > before && middle < within; middle = (before + within) / 2)
        *(cell_of(middle, limit) < cell ? &before : &within) = middle;
    return within;
}

static uint32_t even_bits(uint64_t bits) {
    uint32_t gathered = 0;
    for (int bit = 0; bit < AXIS_BITS; bit++) gathered |= (uint32_t)(bits >> 2 * bit & 1) << bit;
    return gathered;
}

geo_box redis_box_of_scores(uint64_t first, uint64_t last) {
    uint32_t south = even_bits(first);
    uint32_t west = even_bits(first >> 1);
    return (geo_box){
        {south > 0 ? start_of_cell(south, REDIS_MAX_LATITUDE) : -90, west > 0 ? start_of_cell(west, 180) : -180},
        {nextafter(start_of_cell(even_bits(last) + 1, REDIS_MAX_LATITUDE), -INFINITY),
         nextafter(start_of_cell(even_bits(last >> 1) + 1, 180), -INFINITY)}};
}

void redis_rim(geo_box boxes[REDIS_RIM_BOXES]) {
    boxes[0] = (geo_box){{-90, start_of_cell(CELLS, 180)}, {90, 180}};
    boxes[1] = (geo_box){{-90, 0}, {-90, 0}};
    boxes[2] = (geo_box){{start_of_cell(CELLS, REDIS_MAX_LATITUDE), -180}, {90, 180}};
}

/* The text is made from the centre of the score's cell, to be the same as in Redis. Its last letter is fixed. */
void redis_geohash(position place, char text[GEOHASH_BYTES]) {
    static const char LETTERS[] = "0123456789bcdefghjkmnpqrstuvwxyz";
    if (fabs(place.lat) <= REDIS_MAX_LATITUDE)
        place = (position){centre_of_cell(place.lat, REDIS_MAX_LATITUDE), centre_of_cell(place.lon, 180)};
    else
        place.lat = fmin(place.lat, 90 - SLACK_DEGREES);
    uint64_t bits = interleave(place, 90);
    for (int i = 0; i < GEOHASH_BYTES - 1; i++) text[i] = LETTERS[bits >> (2 * AXIS_BITS - 5 * (i + 1)) & 31];
    text[GEOHASH_BYTES - 1] = '0';
}
