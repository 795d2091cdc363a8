/* Sorting a few hits without a branch. */
#pragma once

#include "kernels/simd.h"
#include "records/hit.h"

/* Sorts by counting, for each distance, those below it. `most` is a constant of up to 32, and `distances` has room for
 * so many. Returns false if two are equal, or there are more. */
INLINE bool sort_distinct(int most, const hit *hits, const double *distances, int count, hit *sorted) {
    if (count > most) return false;
    uint32_t places = 0, lanes = low_bits(count);
    for (int i = 0; i < count; i++) {
        uint32_t nearer = 0;
        for (int at = 0; at < most; at += DOUBLES)
            nearer |= doubles_below(*(const doubles *)(distances + at), doubles_all(distances[i])) << at;
        int place = __builtin_popcount(nearer & lanes);
        places |= 1U << place;
        sorted[place] = hits[i];
    }
    return places == lanes;
}
