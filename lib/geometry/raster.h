/* A number for each pixel of a box, whose sides are halved again and again as an edge tree halves them.
 *
 * The tree's middles are rounded, so a point that is very near the side of a pixel gets 0 instead. */
#pragma once

#include "geometry/outline.h"

enum { SUBPIXEL_BITS = 12 };

/* {0} has no pixels, and gives 0 everywhere. */
typedef struct raster {
    double scale[2]; /* subpixels to a unit */
    uint32_t *pixels;
    uint32_t size[2]; /* powers of two */
} raster;

typedef struct patch {
    uint32_t start[2], size[2];
} patch;

/* With at most `most` pixels, for which the caller finds the memory. It has none if the box is too thin for its
 * distance from the origin. */
raster raster_over(const rectangle *box, size_t most);

INLINE size_t raster_pixel_count(const raster *raster) {
    return (size_t)raster->size[0] * raster->size[1];
}

INLINE patch raster_whole(const raster *raster) {
    return (patch){{0, 0}, {raster->size[0], raster->size[1]}};
}

void raster_fill(const raster *raster, patch patch, uint32_t value);

/* The point lies in the box, whose low corner is given. */
INLINE uint32_t raster_value(const raster *raster, const double *corner, const double *point) {
    int64_t x = (int64_t)((point[0] - corner[0]) * raster->scale[0]);
    int64_t y = (int64_t)((point[1] - corner[1]) * raster->scale[1]);
    const int64_t away_from_side = (1 << SUBPIXEL_BITS) - 2;
    if ((((x + 1) & away_from_side) == 0) | (((y + 1) & away_from_side) == 0)) return 0;
    return raster->pixels[(x >> SUBPIXEL_BITS) * raster->size[1] + (y >> SUBPIXEL_BITS)];
}
