/* The memory of one index, with its snapshots and its transactions.
 *
 * Every object records the version it was born in, and taking a snapshot pins the current version and starts the
 * next. So a snapshot can see an object exactly when the object is no younger than the newest pin. The writer changes
 * the others in place. A visible one it copies, and the original waits among the retired objects until no pin is old
 * enough to see it. Hence a snapshot holds at most one copy of the index, and no object has a reference count.
 *
 * A transaction changes objects in place too, after saving the old bytes in an undo log.
 *
 * Only the writer calls these functions, except heap_unpin() and heap_pinned(). */
#pragma once

#include <stdatomic.h>

#include "base/pool.h"

typedef struct pin {
    uint64_t version;
    struct pin *older, *newer;
    struct pin *next_unpinned;
    size_t first_retired;  /* the objects retired while this was the newest pin start here in the heap's list */
    size_t retired_before; /* the heap's retired_ever when this was pinned */
} pin;

/* Keeps the only pointers to some blocks, which compaction may therefore move. */
typedef struct block_owner {
    void (*moved)(struct block_owner *owner, object *copy);
} block_owner;

enum { HEAP_OWNERS = 31 };

/* Starts as {0}. */
typedef struct heap {
    uint64_t version;
    uint64_t visible_below; /* a snapshot can see the objects born before this */
    uint64_t old_below;     /* the open transaction found the objects born before this; 0 if there is none */
    pin *newest;
    _Atomic(pin *) unpinned; /* let go by readers, and not yet collected */

    buffer retired; /* object pointers, in the order of their retirement */
    size_t retired_count;
    size_t retired_at_begin, block_chunks_at_begin, fixed_chunks_at_begin; /* the counts when the transaction began */
    size_t retiring;                                                       /* the bytes that it has retired */
    buffer undo;
    size_t undo_size;
    bool retired_swollen, undo_swollen; /* a large part of the buffer has been used */

    size_t retired_now, retired_ever;                    /* bytes kept for snapshots */
    atomic_size_t shown_retired_now, shown_retired_ever; /* copies for other threads, as of heap_collect() */

    block_owner *owners[1 + HEAP_OWNERS]; /* from 1 on */
    int owner_count;
    size_t next_to_compact; /* a chunk of `blocks` */
    bool compacting;
    bool allocated;     /* since the last heap_compact() */
    object_pool blocks; /* objects with an owner */
    object_pool fixed;  /* the others, which never move */
} heap;

void heap_destroy(heap *heap);

INLINE size_t heap_reserved(const heap *heap) {
    return heap->blocks.reserved + heap->fixed.reserved;
}

INLINE size_t heap_used(const heap *heap) {
    return heap->blocks.used + heap->fixed.used;
}

/* The bytes that the live index does not use: holes, and retired objects. */
INLINE size_t heap_loose(const heap *heap) {
    return pool_holes(&heap->blocks) + pool_holes(&heap->fixed) + heap->retired_now + heap->retiring;
}

/* ---- Allocating ---- */

/* Sums of pool_cost(), for each pool. */
typedef struct heap_cost {
    size_t blocks, fixed;
} heap_cost;

/* A change retires fewer objects than this, and its undo log is shorter than a cache line for each. */
INLINE size_t heap_most_objects(heap_cost cost) {
    return 256 + cost.blocks / 128;
}

/* Guarantees the allocations of one change, and room to retire and to undo, so that it never fails half done. */
INLINE znear_status heap_reserve(heap *heap, heap_cost cost) {
    TRY(pool_reserve(&heap->blocks, cost.blocks));
    TRY(pool_reserve(&heap->fixed, cost.fixed));
    if ((heap->visible_below | heap->old_below) == 0) return ZNEAR_OK;
    TRY(buffer_reserve(&heap->retired, heap->retired_count + heap_most_objects(cost), sizeof(object *)));
    return buffer_reserve(&heap->undo, heap->undo_size + heap_most_objects(cost) * CACHE_LINE, 1);
}

/* Returns the owner's number. */
int heap_add_owner(heap *heap, block_owner *owner);

/* Draws on the reservation. `owner` is 0 for a fixed object; a block's size is a multiple of a cache line. From 256
 * bytes on, the object is aligned to a cache line. All but its header is unset. */
void *heap_allocate(heap *heap, size_t size, int owner);

/* Takes an object out of the live index. */
void heap_retire(heap *heap, object *retiree);

/* The same in a transaction, but the object stays readable until that ends. */
void heap_retire_at_end(heap *heap, object *retiree);

/* Moves the blocks out of one sparse chunk, if much memory lies in holes and no snapshot is open. Sets *done to the
 * bytes that it went through. */
znear_status heap_compact(heap *heap, size_t *done);

/* For a long run of changes outside a transaction: once they have taken another chunk, compacts until the holes that
 * they could not use have paid for it. `*reserved` is the heap's size at the last call. */
void heap_curb_growth(heap *heap, size_t *reserved);

/* Frees the buffers that a large change has left behind. */
void heap_trim(heap *heap);

/* ---- Snapshots ---- */

INLINE bool heap_is_visible(const heap *heap, const object *object) {
    return object->birth < heap->visible_below;
}

/* `pin` starts a block from znear_malloc(), which the heap frees once it is unpinned. */
void heap_pin(heap *heap, pin *pin);
void heap_unpin(heap *heap, pin *pin);

/* Frees what unpinned snapshots held. */
void heap_collect(heap *heap);

/* An upper bound on the retired bytes kept for `pin` and for newer pins. */
size_t heap_pinned(const heap *heap, const pin *pin);

/* ---- Transactions ---- */

/* After heap_abort() the objects born since heap_begin() are gone, with their chunks. Those retired are back, and
 * so are saved bytes. */
void heap_begin(heap *heap);
void heap_commit(heap *heap);
void heap_abort(heap *heap);

/* Whether changing the object needs a copy or heap_save(). */
INLINE bool heap_is_shared(const heap *heap, const object *object) {
    return object->birth < MAX(heap->visible_below, heap->old_below);
}

/* It follows the saved bytes in the log, which is read backward. A size of 0 notes the birth of an object. */
typedef struct undo_entry {
    void *address;
    size_t size;
} undo_entry;

INLINE void heap_log(heap *heap, void *address, size_t size) {
    char *end = (char *)heap->undo.data + heap->undo_size;
    size_t padded = round_up(size, sizeof(size_t));
    memcpy(end, address, size);
    *(undo_entry *)(end + padded) = (undo_entry){address, size};
    heap->undo_size += padded + sizeof(undo_entry);
}

/* Call this before changing bytes of `holder` in place. */
INLINE void heap_save(heap *heap, const object *holder, void *address, size_t size) {
    if (holder->birth < heap->old_below) heap_log(heap, address, size);
}
