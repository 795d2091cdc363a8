/* Visiting orders that keep neighbours together, so that a batch finds its blocks in the cache. */
#pragma once

#include "base/base.h"

/* Fewer points than this, or wider ones, gain less than sorting them costs. */
enum { LOCALITY_MIN_POINTS = 512, LOCALITY_MAX_WIDTH = 16 };

INLINE bool locality_pays(int width, size_t count) {
    return count >= LOCALITY_MIN_POINTS && width <= LOCALITY_MAX_WIDTH;
}

/* Whether most points already lie near the one before them, as those of a snapshot or a scan do. */
bool locality_is_good(const double *points, int width, size_t count);

/* Sets *order to the numbers below `count` (under 2^32), roughly in the Morton order of their points. Free it. */
znear_status locality_order(const double *points, int width, size_t count, uint32_t **order);
