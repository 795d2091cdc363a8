/* Hashes for tables in memory. The seed is drawn once per process, so no client can choose ids that collide. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/base.h"

extern uint64_t hash_seed;

/* Call before the first hash. */
void hash_start(void);

uint64_t hash_text(znear_text text);

/* Both halves of a product, so that every bit of the result depends on every bit of `x`. */
INLINE uint64_t folded_product(uint64_t x, uint64_t odd) {
    unsigned __int128 product = (unsigned __int128)x * odd;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Two rounds take a third of the instructions that xxHash needs for a word. */
INLINE uint64_t hash_number(uint64_t number) {
    return folded_product(folded_product(number ^ hash_seed, XXH_PRIME64_1), XXH_PRIME64_2);
}
