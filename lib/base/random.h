/* Seeded pseudo-random numbers, so that the same points always give the same structure. */
#pragma once

#include "base/hash.h"

typedef struct rng {
    uint64_t seed, draws;
} rng;

INLINE uint64_t rng_bits(rng *rng) {
    rng->draws++;
    return XXH3_64bits_withSeed(&rng->draws, sizeof rng->draws, rng->seed);
}

INLINE size_t rng_below(rng *rng, size_t end) {
    return (size_t)((unsigned __int128)rng_bits(rng) * end >> 64);
}

/* Above 0, and at most 1. */
INLINE double rng_fraction(rng *rng) {
    return (double)((rng_bits(rng) >> 11) + 1) * 0x1p-53;
}

INLINE double rng_normal(rng *rng) {
    double radius = sqrt(-2 * log(rng_fraction(rng)));
    return radius * cos(2 * M_PI * rng_fraction(rng));
}

/* The i-th of `samples` distinct numbers below `end`, one from each equal share. */
INLINE size_t rng_sample(rng *rng, size_t i, size_t samples, size_t end) {
    size_t first = i * end / samples;
    return first + rng_below(rng, (i + 1) * end / samples - first);
}
