/* Seeded pseudo-random numbers, so that the same points always give the same structure. */
#pragma once

#include "base/hash.h"

typedef struct dice {
    uint64_t seed, throws;
} dice;

INLINE uint64_t dice_bits(dice *dice) {
    dice->throws++;
    return XXH3_64bits_withSeed(&dice->throws, sizeof dice->throws, dice->seed);
}

INLINE size_t dice_below(dice *dice, size_t end) {
    return (size_t)((unsigned __int128)dice_bits(dice) * end >> 64);
}

/* Above 0, and at most 1. */
INLINE double dice_fraction(dice *dice) {
    return (double)((dice_bits(dice) >> 11) + 1) * 0x1p-53;
}

INLINE double dice_normal(dice *dice) {
    double radius = sqrt(-2 * log(dice_fraction(dice)));
    return radius * cos(2 * M_PI * dice_fraction(dice));
}

/* The i-th of `samples` distinct numbers below `end`, one from each equal share. */
INLINE size_t dice_sample(dice *dice, size_t i, size_t samples, size_t end) {
    size_t first = i * end / samples;
    return first + dice_below(dice, (i + 1) * end / samples - first);
}
