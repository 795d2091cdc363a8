/* The bounding box of some keys. */
#pragma once

#include "base/double_pair.h"

/* The keys lie `stride` doubles apart. They may hold -0.0, and the corners never do. The box of none is inverted. */
INLINE void box_of_keys(int dims, const double *keys, ptrdiff_t stride, int count, double *low, double *high) {
    double_pair least[MAX_DIMS / 2], most[MAX_DIMS / 2];
    for (int axis = 0; axis < dims; axis += 2) {
        least[axis / 2] = (double_pair){INFINITY, INFINITY};
        most[axis / 2] = -least[axis / 2];
    }
    for (int i = 0; i < count; i++)
        for (int axis = 0; axis < dims; axis += 2) {
            double_pair some = pair_at(keys + i * stride, axis, dims);
            least[axis / 2] = pair_min(least[axis / 2], some);
            most[axis / 2] = pair_max(most[axis / 2], some);
        }
    for (int axis = 0; axis < dims; axis += 2) {
        pair_store(low, axis, dims, least[axis / 2] + 0.0);
        pair_store(high, axis, dims, most[axis / 2] + 0.0);
    }
}
