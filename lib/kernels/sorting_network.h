/* A bitonic sorting network, on runs of 16 ints that span as many vectors as they need. Floats that are not negative
 * sort as their bits do. */
#pragma once

#include "kernels/simd.h"

enum { RUN_SIZE = 16, RUN_VECTORS = RUN_SIZE / FLOATS };

INLINE ints ints_swap(ints v, int partner) {
    return (ints)floats_swap((floats)v, partner);
}

/* Each place meets the one whose number differs by the bits of `partner`, and takes the greater if it has the highest
 * of those bits. */
INLINE void run_exchange(ints *run, int partner) {
    int upper = partner >= 8 ? 8 : partner >= 4 ? 4 : partner >= 2 ? 2 : 1;
    uint32_t takes_greater = upper == 1 ? 0xaaaa : upper == 2 ? 0xcccc : upper == 4 ? 0xf0f0 : 0xff00;
    ints others[RUN_VECTORS];
    for (int v = 0; v < RUN_VECTORS; v++) others[v] = ints_swap(run[v ^ partner / FLOATS], partner % FLOATS);
    for (int v = 0; v < RUN_VECTORS; v++) {
        ints greater = ints_max(run[v], others[v]), lesser = ints_min(run[v], others[v]);
        if (upper < FLOATS)
            run[v] = (ints)floats_keep((floats)greater, takes_greater, (floats)lesser);
        else
            run[v] = v & upper / FLOATS ? greater : lesser;
    }
}

/* Sorts each `size` places that rise and then fall. */
INLINE void run_merge(ints *run, int size) {
#pragma GCC unroll 4
    for (int step = size / 2; step > 0; step /= 2) run_exchange(run, step);
}

INLINE void run_sort(ints *run) {
#pragma GCC unroll 4
    for (int size = 2; size <= RUN_SIZE; size *= 2) {
        run_exchange(run, size - 1);
        run_merge(run, size / 2);
    }
}

/* Lays the second of two runs backward over the first, which keeps the lesser at each place. */
INLINE void runs_fold(ints *runs) {
    for (int v = 0; v < RUN_VECTORS; v++)
        runs[v] = ints_min(runs[v], ints_swap(runs[2 * RUN_VECTORS - 1 - v], FLOATS - 1));
}

/* Leaves the lesser half of two runs in the first, in order. */
INLINE void runs_sort_lesser_half(ints *runs) {
    run_sort(runs);
    run_sort(runs + RUN_VECTORS);
    runs_fold(runs);
    run_merge(runs, RUN_SIZE);
}
