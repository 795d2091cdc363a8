#include "base/heap.h"

#include <assert.h>

void heap_destroy(heap *heap) {
    for (pin *older; heap->newest != NULL; heap->newest = older) {
        older = heap->newest->older;
        znear_free(heap->newest);
    }
    pool_destroy(&heap->blocks);
    pool_destroy(&heap->fixed);
    znear_free(heap->retired.data);
    znear_free(heap->undo.data);
}

/* ---- Allocating ---- */

int heap_add_owner(heap *heap, block_owner *owner) {
    assert(heap->owner_count < HEAP_OWNERS);
    heap->owners[++heap->owner_count] = owner;
    return heap->owner_count;
}

void *heap_allocate(heap *heap, size_t size, int owner) {
    object *born = pool_allocate(owner != 0 ? &heap->blocks : &heap->fixed, size);
    born->birth = heap->version;
    born->owner = (unsigned)owner;
    heap->allocated = true;
    if (heap->old_below != 0) heap_log(heap, born, 0);
    return born;
}

static void release(heap *heap, object *dead) {
    pool_release(dead->owner != 0 ? &heap->blocks : &heap->fixed, dead);
}

static object **retired_objects(const heap *heap) {
    return heap->retired.data;
}

/* Only the bytes in use are resident. Room that is merely reserved is worth keeping. */
static void note_buffer_use(heap *heap) {
    enum { KEPT_BYTES = 256 << 10 };

    heap->undo_swollen |= heap->undo_size > KEPT_BYTES;
    heap->retired_swollen |= heap->retired_count * sizeof(object *) > KEPT_BYTES;
}

static void add_to_retired(heap *heap, object *retiree) {
    assert((heap->retired_count + 1) * sizeof(object *) <= heap->retired.capacity);
    retired_objects(heap)[heap->retired_count++] = retiree;
}

void heap_retire_at_end(heap *heap, object *retiree) {
    add_to_retired(heap, retiree);
    heap->retiring += object_size(retiree);
}

void heap_retire(heap *heap, object *retiree) {
    if (!heap_is_shared(heap, retiree)) return release(heap, retiree);
    if (heap->old_below != 0) return heap_retire_at_end(heap, retiree);
    add_to_retired(heap, retiree);
    heap->retired_now += object_size(retiree);
    heap->retired_ever += object_size(retiree);
}

static void tell_owner(void *context, object *copy) {
    block_owner *owner = ((heap *)context)->owners[copy->owner];
    owner->moved(owner, copy);
}

/* It starts when a share of the blocks' memory is holes, and goes on until half of those are gone. A pause in the
 * writes is a cheap time to be thorough. */
znear_status heap_compact(heap *heap, size_t *done) {
    enum { SHARE_WHEN_BUSY = 24, SHARE_IN_A_PAUSE = 96, FEW_HOLES = 1 << 20 };

    object_pool *blocks = &heap->blocks;
    size_t share = heap->allocated ? SHARE_WHEN_BUSY : SHARE_IN_A_PAUSE;
    size_t tolerated = (blocks->used / share + FEW_HOLES) / (heap->compacting ? 2 : 1);
    heap->allocated = false;
    *done = 0;
    heap->compacting = pool_holes(blocks) > tolerated && blocks->chunk_count > 1;
    if (!heap->compacting || heap->newest != NULL) return ZNEAR_OK;

    if (heap->next_to_compact >= blocks->chunk_count - 1) {
        heap->next_to_compact = 0; /* The holes may all lie in the newest chunk, so each round ends with a rest. */
        return ZNEAR_OK;
    }
    size_t size = ((const chunk *)blocks->chunks.data)[heap->next_to_compact].size;
    size_t used = pool_chunk_used(blocks, heap->next_to_compact);
    *done = size;
    if (size - used < size / share / 2) {
        heap->next_to_compact++;
        return ZNEAR_OK;
    }
    TRY(pool_reserve(blocks, used));
    pool_evacuate(blocks, heap->next_to_compact, tell_owner, heap);
    return ZNEAR_OK;
}

void heap_curb_growth(heap *heap, size_t *reserved) {
    enum { SHARE_OF_HOLES = 12 };

    const object_pool *blocks = &heap->blocks;
    for (size_t done = 1; done > 0 && heap_reserved(heap) > *reserved;) {
        heap->allocated = true;
        if (pool_holes(blocks) < blocks->used / SHARE_OF_HOLES || heap_compact(heap, &done) != ZNEAR_OK) break;
    }
    *reserved = heap_reserved(heap);
}

/* ---- Snapshots ---- */

void heap_pin(heap *heap, pin *pin) {
    *pin = (struct pin){.version = heap->version++,
                        .older = heap->newest,
                        .first_retired = heap->retired_count,
                        .retired_before = heap->retired_ever};
    if (heap->newest != NULL) heap->newest->newer = pin;
    heap->newest = pin;
    heap->visible_below = heap->version;
}

void heap_unpin(heap *heap, pin *pin) {
    pin->next_unpinned = atomic_load(&heap->unpinned);
    while (!atomic_compare_exchange_weak(&heap->unpinned, &pin->next_unpinned, pin)) continue;
}

/* Frees those of a run of retired objects that were born from `unseen_from` on, and closes the gap. Returns the bytes
 * that it kept, and adds those that it freed to *freed. */
static size_t free_unseen(heap *heap, size_t first, size_t end, uint64_t unseen_from, size_t *freed) {
    enum { AHEAD = 8 };

    object **retired = retired_objects(heap);
    size_t kept = first, kept_bytes = 0;
    for (size_t at = first; at < end; at++) {
        if (at + AHEAD < end) prefetch(retired[at + AHEAD]);
        if (retired[at]->birth < unseen_from) {
            kept_bytes += object_size(retired[at]);
            retired[kept++] = retired[at];
        } else {
            *freed += object_size(retired[at]);
            release(heap, retired[at]);
        }
    }
    if (kept < end) memmove(retired + kept, retired + end, (heap->retired_count - end) * sizeof(object *));
    heap->retired_count -= end - kept;
    return kept_bytes;
}

static void remove_pin(heap *heap, pin *gone) {
    pin *older = gone->older, *newer = gone->newer;
    uint64_t unseen_from = older != NULL ? older->version + 1 : 0;
    size_t before = heap->retired_count, freed = 0;
    note_buffer_use(heap);
    free_unseen(heap, gone->first_retired, newer != NULL ? newer->first_retired : before, unseen_from, &freed);
    heap->retired_now -= freed;
    for (pin *later = newer; later != NULL && freed > 0; later = later->newer)
        later->first_retired -= before - heap->retired_count;
    if (older != NULL) older->newer = newer;
    if (newer != NULL) {
        newer->older = older;
    } else {
        heap->newest = older;
        heap->visible_below = unseen_from;
    }
    znear_free(gone);
}

void heap_collect(heap *heap) {
    if (atomic_load_explicit(&heap->unpinned, memory_order_relaxed) != NULL) {
        for (pin *gone = atomic_exchange(&heap->unpinned, NULL), *next; gone != NULL; gone = next) {
            next = gone->next_unpinned;
            remove_pin(heap, gone);
        }
    }
    atomic_store_explicit(&heap->shown_retired_now, heap->retired_now, memory_order_relaxed);
    atomic_store_explicit(&heap->shown_retired_ever, heap->retired_ever, memory_order_relaxed);
}

size_t heap_pinned(const heap *heap, const pin *pin) {
    size_t now = heap->shown_retired_now, ever = heap->shown_retired_ever;
    return ever > pin->retired_before ? MIN(now, ever - pin->retired_before) : 0;
}

static void release_if(bool *swollen, buffer *unused) {
    if (!*swollen) return;
    znear_free(unused->data);
    *unused = (buffer){0};
    *swollen = false;
}

void heap_trim(heap *heap) {
    release_if(&heap->undo_swollen, &heap->undo);
    if (heap->retired_count == 0) release_if(&heap->retired_swollen, &heap->retired);
}

/* ---- Transactions ---- */

void heap_begin(heap *heap) {
    heap->old_below = ++heap->version;
    heap->retired_at_begin = heap->retired_count;
    heap->block_chunks_at_begin = heap->blocks.chunk_count;
    heap->fixed_chunks_at_begin = heap->fixed.chunk_count;
}

void heap_commit(heap *heap) {
    note_buffer_use(heap);
    size_t kept = free_unseen(heap, heap->retired_at_begin, heap->retired_count, heap->visible_below, &(size_t){0});
    heap->retired_now += kept;
    heap->retired_ever += kept;
    heap->old_below = 0;
    heap->undo_size = heap->retiring = 0;
}

void heap_abort(heap *heap) {
    note_buffer_use(heap);
    while (heap->undo_size > 0) {
        char *end = (char *)heap->undo.data + heap->undo_size - sizeof(undo_entry);
        undo_entry entry = *(undo_entry *)end;
        size_t padded = round_up(entry.size, sizeof(size_t));
        heap->undo_size -= padded + sizeof entry;
        if (entry.size > 0)
            memcpy(entry.address, end - padded, entry.size);
        else if (!((object *)entry.address)->free) /* The transaction may have freed it, and even used it again. */
            release(heap, entry.address);
    }
    heap->retired_count = heap->retired_at_begin;
    heap->old_below = 0;
    heap->retiring = 0;
    pool_keep_chunks(&heap->blocks, heap->block_chunks_at_begin);
    pool_keep_chunks(&heap->fixed, heap->fixed_chunks_at_begin);
}
