/* Copy-on-write radix arrays: sparse arrays of arena objects, which snapshots share like any other object. */
#pragma once

#include "base/cow_arena.h"

enum { RADIX_BITS = 6, RADIX_FANOUT = 1 << RADIX_BITS };

/* A node of the radix tree. A NULL root is an empty array. */
typedef struct cow_radix_array {
    object object;
    int shift;                 /* each slot spans 2^shift places */
    void *slots[RADIX_FANOUT]; /* items if the shift is 0, else nodes */
} cow_radix_array;

/* NULL if the place is empty. */
INLINE void *radix_array_get(const cow_radix_array *radix_array, size_t place) {
    if (radix_array == NULL || place >> radix_array->shift >= RADIX_FANOUT) return NULL;
    while (radix_array != NULL && radix_array->shift > 0)
        radix_array = radix_array->slots[(place >> radix_array->shift) % RADIX_FANOUT];
    return radix_array != NULL ? radix_array->slots[place % RADIX_FANOUT] : NULL;
}

/* The item at a place below 2^30, made the writer's own: a copy if it was shared, and zeros if there was none. */
void *radix_array_own(cow_arena *arena, cow_radix_array **root, size_t place, size_t item_size);

/* Retires an item that the writer owns. */
void radix_array_remove(cow_arena *arena, cow_radix_array *root, size_t place);

/* The reservation of fixed objects for one radix_array_own(). */
INLINE size_t radix_array_cost(size_t item_size) {
    return pool_cost(item_size) + 10 * pool_cost(sizeof(cow_radix_array));
}
