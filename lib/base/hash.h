/* Hashes for tables in memory. The seed is drawn once per process, so no client can choose ids that collide. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/base.h"

extern uint64_t hash_seed;

/* Call before the first hash. */
void hash_start(void);

uint64_t hash_text(znear_text text);

INLINE uint64_t hash_number(uint64_t number) {
    return XXH3_64bits_withSeed(&number, sizeof number, hash_seed);
}
