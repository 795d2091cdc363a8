/* Pools: chunks of memory, cut into objects of fixed size classes, with a free list for each class. */
#pragma once

#include "base/base.h"

/* The first member of whatever a pool holds. Readers never look at it. */
typedef struct object {
    uint64_t birth : 49; /* the arena's version when it was made */
    uint64_t is_attachment : 1;
    uint64_t size_class : 8;
    uint64_t owner : 5; /* of a block: its place among the arena's owners */
    uint64_t free : 1;
} object;

typedef struct chunk {
    char *start;
    size_t size;
    /* Objects lie side by side before `filled` and from `tail` on. Both are set once a newer chunk has taken over. */
    size_t filled, tail;
} chunk;

enum { POOL_SIZE_CLASSES = 160 };

/* Starts as {0}. */
typedef struct object_pool {
    char *fresh, *fresh_end; /* the untouched rest of the newest chunk */
    chunk spare;             /* untouched; takes over when that runs out */
    size_t reserved, used;   /* bytes in chunks; in objects */
    size_t promised;         /* what is left of the latest reservation; only assertions read it */
    buffer chunks;           /* the newest is the last */
    size_t chunk_count;
    struct free_object *free_lists[POOL_SIZE_CLASSES];
} object_pool;

void pool_destroy(object_pool *pool);

znear_status pool_add_spare(object_pool *pool, size_t bytes);

/* Guarantees allocations whose pool_cost() adds up to `bytes`. */
INLINE znear_status pool_reserve(object_pool *pool, size_t bytes) {
    pool->promised = bytes;
    bool short_of_room = bytes > pool->spare.size && bytes > (uintptr_t)pool->fresh_end - (uintptr_t)pool->fresh;
    return UNLIKELY(short_of_room) ? pool_add_spare(pool, bytes) : ZNEAR_OK;
}

INLINE size_t pool_cost(size_t size) {
    return size + size / 8 + CACHE_LINE;
}

/* The size of the object that a request for `size` bytes gets. */
size_t pool_round(size_t size);

size_t object_size(const object *object);

/* Draws on the reservation. A size that is a multiple of a cache line is aligned to one. Only the class is set. */
object *pool_allocate(object_pool *pool, size_t size);
void pool_release(object_pool *pool, object *dead);

/* Frees the chunks from number `count` on, and the spare. None of their objects is in use. */
void pool_keep_chunks(object_pool *pool, size_t count);

/* The bytes on the free lists. */
INLINE size_t pool_holes(const object_pool *pool) {
    return pool->reserved - pool->used - pool->spare.size - ((uintptr_t)pool->fresh_end - (uintptr_t)pool->fresh);
}

/* ---- Compaction, for a pool whose sizes are all multiples of a cache line. The chunk is not the newest. ---- */

size_t pool_chunk_used(const object_pool *pool, size_t which);

/* Copies the chunk's objects to other chunks, tells `moved` of each copy, and frees the chunk. Draws on a reservation
 * of pool_chunk_used(). */
void pool_evacuate(object_pool *pool, size_t which, void (*moved)(void *context, object *copy), void *context);
