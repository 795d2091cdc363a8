/* Shelves: sparse arrays of heap objects, which snapshots share as they do all else in the heap. */
#pragma once

#include "base/heap.h"

enum { SHELF_BITS = 6, SHELF_SIZE = 1 << SHELF_BITS };

/* NULL is an empty one. */
typedef struct shelf {
    object object;
    int shift;               /* each slot spans 2^shift places */
    void *slots[SHELF_SIZE]; /* items if the shift is 0, else shelves */
} shelf;

/* NULL if the place is empty. */
INLINE void *shelf_get(const shelf *shelf, size_t place) {
    if (shelf == NULL || place >> shelf->shift >= SHELF_SIZE) return NULL;
    while (shelf != NULL && shelf->shift > 0) shelf = shelf->slots[(place >> shelf->shift) % SHELF_SIZE];
    return shelf != NULL ? shelf->slots[place % SHELF_SIZE] : NULL;
}

/* The item at a place below 2^30, made the writer's own: a copy if it was shared, and zeros if there was none. */
void *shelf_own(heap *heap, shelf **root, size_t place, size_t item_size);

/* Retires an item that the writer owns. */
void shelf_remove(heap *heap, shelf *root, size_t place);

/* The reservation of fixed objects for one shelf_own(). */
INLINE size_t shelf_cost(size_t item_size) {
    return pool_cost(item_size) + 10 * pool_cost(sizeof(shelf));
}
