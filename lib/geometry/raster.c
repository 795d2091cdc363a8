#include "geometry/raster.h"

raster raster_over(const rectangle *box, size_t most) {
    raster made = {.size = {TILE_SIDE, TILE_SIDE}};
    double sides[] = {(box->high[0] - box->low[0]) / TILE_SIDE, (box->high[1] - box->low[1]) / TILE_SIDE};
    while (2 * (size_t)made.size[0] * made.size[1] <= most) {
        int longer = sides[1] > sides[0];
        sides[longer] /= 2;
        made.size[longer] *= 2;
    }
    for (int axis = 0; axis < 2; axis++) {
        double subpixel = ldexp(sides[axis], -SUBPIXEL_BITS), magnitude = MAX(-box->low[axis], box->high[axis]);
        if (subpixel < magnitude * 0x1p-46 + 0x1p-900) return (raster){0}; /* more than 32 halvings can round */
        made.scale[axis] = 1 / subpixel;
    }
    return made;
}

void raster_fill(const raster *raster, patch patch, bool inside) {
    for (size_t x = patch.start[0]; x < patch.start[0] + patch.size[0]; x++) {
        for (size_t y = patch.start[1]; y < patch.start[1] + patch.size[1]; y++) {
            tile *over = raster_tile(raster, x, y);
            *(inside ? &over->inside : &over->outside) |= pixel_bit(x, y);
        }
    }
}

void raster_set_cell(const raster *raster, patch patch, uint32_t cell) {
    for (size_t x = patch.start[0]; x + TILE_SIDE <= patch.start[0] + patch.size[0]; x += TILE_SIDE)
        for (size_t y = patch.start[1]; y + TILE_SIDE <= patch.start[1] + patch.size[1]; y += TILE_SIDE)
            raster_tile(raster, x, y)->cell = cell;
}
