/* The memory of one index, and the rule that makes snapshots free to take.
 *
 * Every object records the version it was born in, and taking a snapshot pins the current version and starts the
 * next. So an object is shared exactly when it is no younger than the newest pin. The writer changes the others in
 * place. A shared one it copies, and the original joins the newest pin's list of retired objects. When a pin goes,
 * each object on its list passes to the next older pin if that can see it, and is freed if not.
 *
 * Hence a snapshot holds on to just what it can see, at most one copy of the index, and no object has a reference
 * count for readers to fight over. Only the writer calls these functions, except heap_unpin() and heap_pinned(). */
#pragma once

#include <stdatomic.h>

#include "base/base.h"

/* The first member of whatever the heap holds. Readers never look at it. */
typedef struct object {
    struct object *next; /* on a free list or in a braid */
    uint64_t birth : 55;
    uint64_t size_class : 8;
    uint64_t dropped : 1; /* retired while on the journal */
} object;

/* A set of objects, as several lists, so that going through it overlaps their cache misses. Starts as {0}. */
enum { STRANDS = 8 };

typedef struct braid {
    object *strands[STRANDS];
    size_t count;
} braid;

typedef struct pin {
    uint64_t version;
    struct pin *older, *newer;
    struct pin *next_unpinned;
    braid retired;
    size_t retired_before; /* the heap's retired_ever when this was pinned */
} pin;

enum { HEAP_SIZE_CLASSES = 140, HEAP_ALIGNED_SIZE = 256 };

typedef struct heap {
    uint64_t version;
    pin *newest;
    _Atomic(pin *) unpinned; /* let go by readers, and not yet collected */
    pin *guard;              /* the state to go back to, while a transaction is open */
    braid journal;           /* everything born in that transaction */

    char *fresh, *fresh_end; /* the untouched rest of the newest chunk */
    struct chunk *chunks;
    object *free_lists[HEAP_SIZE_CLASSES];
    struct scrap *scraps[HEAP_SIZE_CLASSES]; /* dropped objects, which the same transaction may use again */

    size_t promised;       /* what is left of the latest reservation; only assertions read it */
    size_t reserved, used; /* in chunks; in objects, retired ones included */
    size_t retired_now, retired_ever;
    atomic_size_t shown_retired_now, shown_retired_ever; /* copies for other threads, as of heap_collect() */
} heap;

/* A heap starts as {0}. */
void heap_destroy(heap *heap);

znear_status heap_add_chunk(heap *heap, size_t bytes);

/* Guarantees allocations whose heap_cost() adds up to `bytes`, so that a change never fails half done. */
INLINE znear_status heap_reserve(heap *heap, size_t bytes) {
    heap->promised = bytes;
    return UNLIKELY((uintptr_t)heap->fresh_end - (uintptr_t)heap->fresh < bytes) ? heap_add_chunk(heap, bytes)
                                                                                 : ZNEAR_OK;
}

INLINE size_t heap_cost(size_t size) {
    return size + size / 8 + 2 * (size_t)CACHE_LINE;
}

/* Draws on the reservation. From HEAP_ALIGNED_SIZE on, it is aligned to a cache line. The rest of it is unset. */
void *heap_allocate(heap *heap, size_t size);

INLINE size_t heap_spare(const heap *heap) {
    return heap->reserved - heap->used;
}

/* Takes an object out of the live index. */
void heap_retire(heap *heap, object *retiree);

INLINE bool heap_is_shared(const heap *heap, const object *object) {
    return heap->newest != NULL && object->birth <= heap->newest->version;
}

/* `pin` starts a block from malloc(), which the heap frees once it is unpinned. */
void heap_pin(heap *heap, pin *pin);
void heap_unpin(heap *heap, pin *pin);

/* Frees what unpinned snapshots held. */
void heap_collect(heap *heap);

/* An upper bound on the retired bytes kept for `pin` and for newer pins. */
size_t heap_pinned(const heap *heap, const pin *pin);

/* A transaction. After heap_abort() every object is as it was at heap_begin(), and later ones are gone. */
znear_status heap_begin(heap *heap);
void heap_commit(heap *heap);
void heap_abort(heap *heap);
