/* A copy-on-write arena: the memory of one index, with its snapshots and its transactions.
 *
 * Every object records the version it was born in, and taking a snapshot pins the current version and starts the
 * next. So a snapshot can see an object exactly when the object is no younger than the newest pin. The writer changes
 * the others in place. A visible one it copies, and the original waits among the retired objects until no pin is old
 * enough to see it. Hence a snapshot holds at most one copy of the index, and no object has a reference count.
 *
 * A transaction changes objects in place too, after saving the old bytes in an undo log.
 *
 * Only the writer calls these functions, except cow_unpin() and cow_pinned(). */
#pragma once

#include <stdatomic.h>

#include "base/pool.h"

typedef struct pin {
    uint64_t version;
    struct pin *older, *newer;
    struct pin *next_unpinned;
    size_t first_retired;  /* the objects retired while this was the newest pin start here in the arena's list */
    size_t retired_before; /* the arena's retired_ever when this was pinned */
} pin;

/* Keeps the only pointers to some blocks, which compaction may therefore move. */
typedef struct block_owner {
    void (*moved)(struct block_owner *owner, object *copy);
} block_owner;

/* An object that stands for something outside the arena, which is let go when the object is freed. */
typedef struct attachment {
    object object;
    void *thing;
    size_t bytes; /* of the thing */
    struct attachment *previous, *next;
} attachment;

enum { ARENA_OWNERS = 31 };

/* Starts as {0}. */
typedef struct cow_arena {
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
    bool retired_is_large, undo_is_large; /* a large part of the buffer has been used */

    size_t retired_now, retired_ever;                    /* bytes kept for snapshots */
    atomic_size_t shown_retired_now, shown_retired_ever; /* copies for other threads, as of cow_collect() */

    block_owner *owners[1 + ARENA_OWNERS]; /* by owner number; 0 means no owner */
    int owner_count;
    size_t next_to_compact; /* a chunk of `blocks` */
    bool compacting;
    bool allocated;     /* something was allocated since the last cow_compact() */
    object_pool blocks; /* objects with an owner */
    object_pool fixed;  /* the others, which never move */

    attachment *attachments; /* all that are not freed yet */
    size_t attached_bytes;
    void (*let_go)(void *thing); /* set it before the first cow_attach() */
} cow_arena;

void cow_destroy(cow_arena *arena);

INLINE size_t cow_reserved(const cow_arena *arena) {
    return arena->blocks.reserved + arena->fixed.reserved + arena->attached_bytes;
}

INLINE size_t cow_used(const cow_arena *arena) {
    return arena->blocks.used + arena->fixed.used + arena->attached_bytes;
}

/* The bytes that the live index does not use: holes, and retired objects. */
INLINE size_t cow_loose(const cow_arena *arena) {
    return pool_holes(&arena->blocks) + pool_holes(&arena->fixed) + arena->retired_now + arena->retiring;
}

/* ---- Allocating ---- */

/* Sums of pool_cost(), for each pool. */
typedef struct arena_cost {
    size_t blocks, fixed;
} arena_cost;

/* A change retires fewer objects than this, and its undo log is shorter than a cache line for each. */
INLINE size_t cow_most_objects(arena_cost cost) {
    return 256 + cost.blocks / 128;
}

/* Guarantees the allocations of one change, and room to retire and to undo, so that it never fails half done. */
INLINE znear_status cow_reserve(cow_arena *arena, arena_cost cost) {
    TRY(pool_reserve(&arena->blocks, cost.blocks));
    TRY(pool_reserve(&arena->fixed, cost.fixed));
    if ((arena->visible_below | arena->old_below) == 0) return ZNEAR_OK;
    TRY(buffer_reserve(&arena->retired, arena->retired_count + cow_most_objects(cost), sizeof(object *)));
    return buffer_reserve(&arena->undo, arena->undo_size + cow_most_objects(cost) * CACHE_LINE, 1);
}

/* Returns the owner's number. */
int cow_add_owner(cow_arena *arena, block_owner *owner);

/* Draws on the reservation. `owner` is 0 for a fixed object; a block's size is a multiple of a cache line. From 256
 * bytes on, the object is aligned to a cache line. All but its header is unset. */
void *cow_allocate(cow_arena *arena, size_t size, int owner);

/* Makes a fixed object, which takes over the caller's hold on the thing. Draws on the reservation. */
attachment *cow_attach(cow_arena *arena, void *thing, size_t bytes);

/* Takes an object out of the live index. */
void cow_retire(cow_arena *arena, object *retiree);

/* As cow_retire() in a transaction, but the object stays readable until that ends. */
void cow_retire_at_end(cow_arena *arena, object *retiree);

/* Moves the blocks out of one sparse chunk, if much memory lies in holes and no snapshot is open. Sets *done to the
 * bytes that it went through. */
znear_status cow_compact(cow_arena *arena, size_t *done);

/* For a long run of changes outside a transaction: once they have taken another chunk, compacts until the holes that
 * they could not use have paid for it. `*reserved` is the arena's size at the last call. */
void cow_limit_growth(cow_arena *arena, size_t *reserved);

/* Frees the buffers that a large change has left behind. */
void cow_trim(cow_arena *arena);

/* ---- Snapshots ---- */

INLINE bool cow_is_visible(const cow_arena *arena, const object *object) {
    return object->birth < arena->visible_below;
}

/* `pin` starts a block from znear_malloc(), which the arena frees once it is unpinned. */
void cow_pin(cow_arena *arena, pin *pin);
void cow_unpin(cow_arena *arena, pin *pin);

/* Frees what unpinned snapshots held. */
void cow_collect(cow_arena *arena);

/* An upper bound on the retired bytes kept for `pin` and for newer pins. */
size_t cow_pinned(const cow_arena *arena, const pin *pin);

/* ---- Transactions ---- */

/* After cow_abort() the objects born since cow_begin() are gone, with their chunks. Those retired are back, and
 * so are saved bytes. */
void cow_begin(cow_arena *arena);
void cow_commit(cow_arena *arena);
void cow_abort(cow_arena *arena);

/* Makes room for so many more bytes in the log of the open transaction, if there is one and memory allows. Growing it
 * step by step would copy it several times. */
void cow_expect_undo(cow_arena *arena, size_t bytes);

/* Whether changing the object needs a copy or cow_save(). */
INLINE bool cow_is_shared(const cow_arena *arena, const object *object) {
    return object->birth < MAX(arena->visible_below, arena->old_below);
}

/* An entry follows its saved bytes in the log, which is read backward. A size of 0 notes the birth of an object. */
typedef struct undo_entry {
    uint64_t address : 48;
    uint64_t size : 16;
} undo_entry;

INLINE void cow_log(cow_arena *arena, void *address, size_t size) {
    char *end = (char *)arena->undo.data + arena->undo_size;
    size_t padded = round_up(size, sizeof(size_t));
    assert(size <= UINT16_MAX);
    memcpy(end, address, size);
    *(undo_entry *)(end + padded) = (undo_entry){(uintptr_t)address, size};
    arena->undo_size += padded + sizeof(undo_entry);
}

/* Call this before changing bytes of `holder` in place. */
INLINE void cow_save(cow_arena *arena, const object *holder, void *address, size_t size) {
    if (holder->birth < arena->old_below) cow_log(arena, address, size);
}
