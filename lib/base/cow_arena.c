#include "base/cow_arena.h"

void cow_destroy(cow_arena *arena) {
    for (pin *older; arena->newest != NULL; arena->newest = older) {
        older = arena->newest->older;
        znear_free(arena->newest);
    }
    for (attachment *each = arena->attachments; each != NULL; each = each->next) arena->let_go(each->thing);
    pool_destroy(&arena->blocks);
    pool_destroy(&arena->fixed);
    znear_free(arena->retired.data);
    znear_free(arena->undo.data);
}

/* ---- Allocating ---- */

int cow_add_owner(cow_arena *arena, block_owner *owner) {
    assert(arena->owner_count < ARENA_OWNERS);
    arena->owners[++arena->owner_count] = owner;
    return arena->owner_count;
}

void *cow_allocate(cow_arena *arena, size_t size, int owner) {
    object *born = pool_allocate(owner != 0 ? &arena->blocks : &arena->fixed, size);
    born->birth = arena->version;
    born->is_attachment = false;
    born->owner = (unsigned)owner;
    arena->allocated = true;
    if (arena->old_below != 0) cow_log(arena, born, 0);
    return born;
}

attachment *cow_attach(cow_arena *arena, void *thing, size_t bytes) {
    attachment *made = cow_allocate(arena, sizeof *made, 0);
    *made = (attachment){made->object, thing, bytes, NULL, arena->attachments};
    made->object.is_attachment = true;
    if (made->next != NULL) made->next->previous = made;
    arena->attachments = made;
    arena->attached_bytes += bytes;
    return made;
}

static void detach(cow_arena *arena, attachment *dead) {
    *(dead->previous != NULL ? &dead->previous->next : &arena->attachments) = dead->next;
    if (dead->next != NULL) dead->next->previous = dead->previous;
    arena->attached_bytes -= dead->bytes;
    arena->let_go(dead->thing);
}

/* What freeing the object gives back. */
static size_t held_bytes(const object *held) {
    return object_size(held) + (UNLIKELY(held->is_attachment) ? ((const attachment *)held)->bytes : 0);
}

static void release(cow_arena *arena, object *dead) {
    if (UNLIKELY(dead->is_attachment)) detach(arena, (attachment *)dead);
    pool_release(dead->owner != 0 ? &arena->blocks : &arena->fixed, dead);
}

static object **retired_objects(const cow_arena *arena) {
    return arena->retired.data;
}

enum { KEPT_BYTES = 256 << 10 };

/* Only the bytes in use are resident. Room that is merely reserved is worth keeping. */
static void note_buffer_use(cow_arena *arena) {
    arena->undo_is_large |= arena->undo_size > KEPT_BYTES;
    arena->retired_is_large |= arena->retired_count * sizeof(object *) > KEPT_BYTES;
}

static void add_to_retired(cow_arena *arena, object *retiree) {
    assert((arena->retired_count + 1) * sizeof(object *) <= arena->retired.capacity);
    retired_objects(arena)[arena->retired_count++] = retiree;
}

void cow_retire_at_end(cow_arena *arena, object *retiree) {
    add_to_retired(arena, retiree);
    arena->retiring += held_bytes(retiree);
}

void cow_retire(cow_arena *arena, object *retiree) {
    if (!cow_is_shared(arena, retiree)) return release(arena, retiree);
    if (arena->old_below != 0) return cow_retire_at_end(arena, retiree);
    add_to_retired(arena, retiree);
    arena->retired_now += held_bytes(retiree);
    arena->retired_ever += held_bytes(retiree);
}

static void tell_owner(void *context, object *copy) {
    block_owner *owner = ((cow_arena *)context)->owners[copy->owner];
    owner->moved(owner, copy);
}

/* Compaction starts when a share of the blocks' memory is holes, and goes on until half of those are gone. A pause in
 * the writes is a cheap time to be thorough. */
znear_status cow_compact(cow_arena *arena, size_t *done) {
    enum { SHARE_WHEN_BUSY = 24, SHARE_IN_A_PAUSE = 96, FEW_HOLES = 1 << 20 };

    object_pool *blocks = &arena->blocks;
    size_t share = arena->allocated ? SHARE_WHEN_BUSY : SHARE_IN_A_PAUSE;
    size_t tolerated = (blocks->used / share + FEW_HOLES) / (arena->compacting ? 2 : 1);
    arena->allocated = false;
    *done = 0;
    arena->compacting = pool_holes(blocks) > tolerated && blocks->chunk_count > 1;
    if (!arena->compacting || arena->newest != NULL) return ZNEAR_OK;

    if (arena->next_to_compact >= blocks->chunk_count - 1) {
        arena->next_to_compact = 0; /* The holes may all lie in the newest chunk, so each round ends with a rest. */
        return ZNEAR_OK;
    }
    size_t size = ((const chunk *)blocks->chunks.data)[arena->next_to_compact].size;
    size_t used = pool_chunk_used(blocks, arena->next_to_compact);
    *done = size;
    if (size - used < size / share / 2) {
        arena->next_to_compact++;
        return ZNEAR_OK;
    }
    TRY(pool_reserve(blocks, used));
    pool_evacuate(blocks, arena->next_to_compact, tell_owner, arena);
    return ZNEAR_OK;
}

void cow_limit_growth(cow_arena *arena, size_t *reserved) {
    enum { SHARE_OF_HOLES = 12 };

    const object_pool *blocks = &arena->blocks;
    for (size_t done = 1; done > 0 && cow_reserved(arena) > *reserved;) {
        arena->allocated = true;
        if (pool_holes(blocks) < blocks->used / SHARE_OF_HOLES || cow_compact(arena, &done) != ZNEAR_OK) break;
    }
    *reserved = cow_reserved(arena);
}

/* ---- Snapshots ---- */

void cow_pin(cow_arena *arena, pin *pin) {
    *pin = (struct pin){.version = arena->version++,
                        .older = arena->newest,
                        .first_retired = arena->retired_count,
                        .retired_before = arena->retired_ever};
    if (arena->newest != NULL) arena->newest->newer = pin;
    arena->newest = pin;
    arena->visible_below = arena->version;
}

void cow_unpin(cow_arena *arena, pin *pin) {
    pin->next_unpinned = atomic_load(&arena->unpinned);
    while (!atomic_compare_exchange_weak(&arena->unpinned, &pin->next_unpinned, pin)) continue;
}

/* Frees those of a run of retired objects that were born from `unseen_from` on, and closes the gap. Returns the bytes
 * that it kept, and adds those that it freed to *freed. */
static size_t free_unseen(cow_arena *arena, size_t first, size_t end, uint64_t unseen_from, size_t *freed) {
    enum { AHEAD = 8 };

    object **retired = retired_objects(arena);
    size_t kept = first, kept_bytes = 0;
    for (size_t at = first; at < end; at++) {
        if (at + AHEAD < end) prefetch(retired[at + AHEAD]);
        if (retired[at]->birth < unseen_from) {
            kept_bytes += held_bytes(retired[at]);
            retired[kept++] = retired[at];
        } else {
            *freed += held_bytes(retired[at]);
            release(arena, retired[at]);
        }
    }
    if (kept < end) memmove(retired + kept, retired + end, (arena->retired_count - end) * sizeof(object *));
    arena->retired_count -= end - kept;
    return kept_bytes;
}

static void remove_pin(cow_arena *arena, pin *gone) {
    pin *older = gone->older, *newer = gone->newer;
    uint64_t unseen_from = older != NULL ? older->version + 1 : 0;
    size_t before = arena->retired_count, freed = 0;
    note_buffer_use(arena);
    free_unseen(arena, gone->first_retired, newer != NULL ? newer->first_retired : before, unseen_from, &freed);
    arena->retired_now -= freed;
    for (pin *later = newer; later != NULL && freed > 0; later = later->newer)
        later->first_retired -= before - arena->retired_count;
    if (older != NULL) older->newer = newer;
    if (newer != NULL) {
        newer->older = older;
    } else {
        arena->newest = older;
        arena->visible_below = unseen_from;
    }
    znear_free(gone);
}

void cow_collect(cow_arena *arena) {
    if (atomic_load_explicit(&arena->unpinned, memory_order_relaxed) != NULL) {
        for (pin *gone = atomic_exchange(&arena->unpinned, NULL), *next; gone != NULL; gone = next) {
            next = gone->next_unpinned;
            remove_pin(arena, gone);
        }
    }
    atomic_store_explicit(&arena->shown_retired_now, arena->retired_now, memory_order_relaxed);
    atomic_store_explicit(&arena->shown_retired_ever, arena->retired_ever, memory_order_relaxed);
}

size_t cow_pinned(const cow_arena *arena, const pin *pin) {
    size_t now = arena->shown_retired_now, ever = arena->shown_retired_ever;
    return ever > pin->retired_before ? MIN(now, ever - pin->retired_before) : 0;
}

static void release_if(bool *is_large, buffer *unused) {
    if (!*is_large) return;
    znear_free(unused->data);
    *unused = (buffer){0};
    *is_large = false;
}

void cow_trim(cow_arena *arena) {
    release_if(&arena->undo_is_large, &arena->undo);
    if (arena->retired_count == 0) release_if(&arena->retired_is_large, &arena->retired);
}

/* ---- Transactions ---- */

void cow_begin(cow_arena *arena) {
    assert(arena->old_below == 0 && arena->undo_size == 0); /* Transactions do not nest. */
    arena->old_below = ++arena->version;
    arena->retired_at_begin = arena->retired_count;
    arena->block_chunks_at_begin = arena->blocks.chunk_count;
    arena->fixed_chunks_at_begin = arena->fixed.chunk_count;
}

void cow_expect_undo(cow_arena *arena, size_t bytes) {
    size_t capacity = arena->undo_size + bytes;
    if (arena->old_below == 0 || bytes < KEPT_BYTES || capacity <= arena->undo.capacity) return;
    capacity = MAX(capacity, 2 * arena->undo.capacity);
    void *larger = znear_malloc(capacity);
    if (larger == NULL) return;
    if (arena->undo_size > 0) memcpy(larger, arena->undo.data, arena->undo_size);
    znear_free(arena->undo.data);
    arena->undo = (buffer){larger, capacity};
    arena->undo_is_large = true;
}

void cow_commit(cow_arena *arena) {
    assert(arena->old_below != 0);
    note_buffer_use(arena);
    size_t kept = free_unseen(arena, arena->retired_at_begin, arena->retired_count, arena->visible_below, &(size_t){0});
    arena->retired_now += kept;
    arena->retired_ever += kept;
    arena->old_below = 0;
    arena->undo_size = arena->retiring = 0;
}

void cow_abort(cow_arena *arena) {
    assert(arena->old_below != 0);
    note_buffer_use(arena);
    while (arena->undo_size > 0) {
        char *end = (char *)arena->undo.data + arena->undo_size - sizeof(undo_entry);
        undo_entry entry = *(undo_entry *)end;
        size_t padded = round_up(entry.size, sizeof(size_t));
        arena->undo_size -= padded + sizeof entry;
        void *address = (void *)(uintptr_t)entry.address; // NOLINT(performance-no-int-to-ptr)
        if (entry.size > 0)
            memcpy(address, end - padded, entry.size);
        else if (!((object *)address)->free) /* The transaction may have freed it, and even used it again. */
            release(arena, address);
    }
    arena->retired_count = arena->retired_at_begin;
    arena->old_below = 0;
    arena->retiring = 0;
    pool_keep_chunks(&arena->blocks, arena->block_chunks_at_begin);
    pool_keep_chunks(&arena->fixed, arena->fixed_chunks_at_begin);
}
