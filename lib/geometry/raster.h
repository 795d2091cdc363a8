/* A picture of a polygon over a box, whose sides are halved again and again as an edge tree halves them. It tells
 * which pixels are wholly inside or outside, and for each tile of pixels, a cell of the tree that covers it.
 *
 * The tree's middles are rounded, so a point that is very near the side of a pixel is sent to the root, cell 0. */
#pragma once

#include "geometry/shape.h"

enum { SUBPIXEL_BITS = 12, TILE_SIDE = 4 };

typedef struct tile {
    uint16_t inside, outside; /* a bit for each pixel */
    uint32_t cell;
} tile;

/* {0} has no pixels, and sends every point to the root. */
typedef struct raster {
    double scale[2]; /* subpixels to a unit */
    tile *tiles;
    uint32_t size[2]; /* in pixels; powers of two, from TILE_SIDE up */
} raster;

typedef struct patch {
    uint32_t start[2], size[2];
} patch;

/* With about `most` pixels, for which the caller finds cleared memory. It has none if the box is too thin for its
 * distance from the origin. */
raster raster_over(const rectangle *box, size_t most);

INLINE size_t raster_bytes(const raster *raster) {
    return (size_t)(raster->size[0] / TILE_SIDE) * (raster->size[1] / TILE_SIDE) * sizeof(tile);
}

INLINE patch raster_whole(const raster *raster) {
    return (patch){{0, 0}, {raster->size[0], raster->size[1]}};
}

void raster_fill(const raster *raster, patch patch, bool inside);

/* Changes only whole tiles. */
void raster_set_cell(const raster *raster, patch patch, uint32_t cell);

INLINE tile *raster_tile(const raster *raster, size_t x, size_t y) {
    return &raster->tiles[x / TILE_SIDE * (raster->size[1] / TILE_SIDE) + y / TILE_SIDE];
}

INLINE unsigned pixel_bit(size_t x, size_t y) {
    return 1U << (x % TILE_SIDE * TILE_SIDE + y % TILE_SIDE);
}

/* Judges the pixel of a point in the box, whose low corner is given, and names a cell that holds the point. */
INLINE overlap raster_look(const raster *raster, const double *corner, const double *point, uint32_t *cell) {
    const size_t away_from_side = (1 << SUBPIXEL_BITS) - 2;
    size_t x = (size_t)(int64_t)((point[0] - corner[0]) * raster->scale[0]);
    size_t y = (size_t)(int64_t)((point[1] - corner[1]) * raster->scale[1]);
    *cell = 0;
    if ((((x + 1) & away_from_side) == 0) | (((y + 1) & away_from_side) == 0)) return OVERLAP_PART;
    const tile *over = raster_tile(raster, x >> SUBPIXEL_BITS, y >> SUBPIXEL_BITS);
    unsigned bit = pixel_bit(x >> SUBPIXEL_BITS, y >> SUBPIXEL_BITS);
    *cell = over->cell;
    return (overlap)(OVERLAP_PART + ((over->inside & bit) != 0) - ((over->outside & bit) != 0));
}
