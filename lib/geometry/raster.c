#include "geometry/raster.h"

raster raster_over(const rectangle *box, size_t most) {
    raster made = {.size = {1, 1}};
    double sides[] = {box->high[0] - box->low[0], box->high[1] - box->low[1]}; /* of a pixel */
    while (2 * raster_pixel_count(&made) <= most) {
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

void raster_fill(const raster *raster, patch patch, uint32_t value) {
    for (size_t x = patch.start[0]; x < patch.start[0] + patch.size[0]; x++)
        for (size_t y = patch.start[1]; y < patch.start[1] + patch.size[1]; y++)
            raster->pixels[x * raster->size[1] + y] = value;
}
