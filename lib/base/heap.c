#include "base/heap.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>

typedef struct chunk {
    struct chunk *next;
} chunk;

/* It stays on the journal, so it needs a second link. Every object has room for one. */
typedef struct scrap {
    object object;
    struct scrap *next;
} scrap;

/* Size classes step by 16 bytes up to SMALL, by a cache line up to MEDIUM, and by eighths of a doubling beyond. */
enum {
    SMALL = HEAP_ALIGNED_SIZE,
    MEDIUM_LOG = 12,
    MEDIUM = 1 << MEDIUM_LOG,
    SMALL_CLASSES = SMALL / 16,
    MEDIUM_CLASSES = SMALL_CLASSES + (MEDIUM - SMALL) / CACHE_LINE,
    LARGEST_CHUNK = 8 << 20,
};

static size_t class_of(size_t size) {
    size_t last = size - 1;
    if (size <= SMALL) return last / 16;
    if (size <= MEDIUM) return SMALL_CLASSES + (last - SMALL) / CACHE_LINE;
    size_t log = 63 - (size_t)__builtin_clzll(last);
    return MEDIUM_CLASSES + (log - MEDIUM_LOG) * 8 + (last >> (log - 3)) % 8;
}

static size_t size_of(size_t class) {
    if (class < SMALL_CLASSES) return (class + 1) * 16;
    if (class < MEDIUM_CLASSES) return SMALL + (class - SMALL_CLASSES + 1) * CACHE_LINE;
    size_t step = class - MEDIUM_CLASSES;
    return (9 + step % 8) << (MEDIUM_LOG - 3 + step / 8);
}

static void braid_add(braid *braid, object *added) {
    object **strand = &braid->strands[braid->count++ % STRANDS];
    added->next = *strand;
    *strand = added;
}

/* NULL if it is empty. */
static object *braid_take(braid *braid) {
    if (braid->count == 0) return NULL;
    object **strand = &braid->strands[--braid->count % STRANDS], *taken = *strand;
    __builtin_prefetch(*strand = taken->next);
    return taken;
}

void heap_destroy(heap *heap) {
    for (pin *older; heap->newest != NULL; heap->newest = older) {
        older = heap->newest->older;
        free(heap->newest);
    }
    for (chunk *next; heap->chunks != NULL; heap->chunks = next) {
        next = heap->chunks->next;
        free(heap->chunks);
    }
}

znear_status heap_add_chunk(heap *heap, size_t bytes) {
    /* Each chunk doubles the heap, so a small index stays small and a large one lies on huge pages. */
    size_t size = MEDIUM;
    while (size < MIN(heap->reserved, (size_t)LARGEST_CHUNK) || size < bytes + bytes / 2 + CACHE_LINE) size *= 2;
    chunk *added = allocate_large(size);
    if (added == NULL) return FAIL_MEMORY();
    added->next = heap->chunks;
    heap->chunks = added;
    heap->fresh = (char *)added + CACHE_LINE;
    heap->fresh_end = (char *)added + size;
    heap->reserved += size;
    return ZNEAR_OK;
}

/* A little waste within an object is better than leaving free ones unused as sizes drift. */
static size_t class_in_stock(const heap *heap, size_t class) {
    enum { MOST_STEPS = 3 };

    if (heap->free_lists[class] != NULL || class < SMALL_CLASSES || class + MOST_STEPS >= MEDIUM_CLASSES) return class;
    for (size_t larger = class + 1; larger <= class + MOST_STEPS; larger++)
        if (heap->free_lists[larger] != NULL) return larger;
    return class;
}

void *heap_allocate(heap *heap, size_t size) {
    size_t class = class_of(size);
    size = size_of(class);
    assert(size <= heap->promised);
    heap->promised -= size;
    scrap *reused = heap->scraps[class];
    if (reused != NULL) {
        heap->scraps[class] = reused->next;
        reused->object.dropped = false;
        return reused;
    }
    class = class_in_stock(heap, class), size = size_of(class);
    object *born = heap->free_lists[class];
    if (born != NULL) {
        heap->free_lists[class] = born->next;
        __builtin_prefetch(born->next);
        ASAN_UNPOISON_MEMORY_REGION(born, size);
    } else if (size < SMALL) { /* Small objects come off the far end, which keeps the near end aligned. */
        born = (object *)(heap->fresh_end -= size);
    } else {
        born = (object *)heap->fresh;
        heap->fresh += size;
    }
    *born = (object){.birth = heap->version, .size_class = class};
    if (heap->guard != NULL) braid_add(&heap->journal, born);
    heap->used += size;
    return born;
}

static void release(heap *heap, object *dead) {
    size_t size = size_of(dead->size_class);
    dead->next = heap->free_lists[dead->size_class];
    heap->free_lists[dead->size_class] = dead;
    heap->used -= size;
    ASAN_POISON_MEMORY_REGION(dead + 1, size - sizeof *dead);
}

void heap_retire(heap *heap, object *retiree) {
    if (heap_is_shared(heap, retiree)) {
        braid_add(&heap->newest->retired, retiree);
        heap->retired_now += size_of(retiree->size_class);
        heap->retired_ever += size_of(retiree->size_class);
    } else if (heap->guard != NULL) {
        retiree->dropped = true;
        ((scrap *)retiree)->next = heap->scraps[retiree->size_class];
        heap->scraps[retiree->size_class] = (scrap *)retiree;
    } else {
        release(heap, retiree);
    }
}

void heap_pin(heap *heap, pin *pin) {
    *pin = (struct pin){.version = heap->version++, .older = heap->newest, .retired_before = heap->retired_ever};
    if (heap->newest != NULL) heap->newest->newer = pin;
    heap->newest = pin;
}

void heap_unpin(heap *heap, pin *pin) {
    pin->next_unpinned = atomic_load(&heap->unpinned);
    while (!atomic_compare_exchange_weak(&heap->unpinned, &pin->next_unpinned, pin)) continue;
}

static void remove_pin(heap *heap, pin *gone) {
    pin *older = gone->older;
    for (object *retiree; (retiree = braid_take(&gone->retired)) != NULL;) {
        if (older != NULL && retiree->birth <= older->version) {
            braid_add(&older->retired, retiree);
        } else {
            heap->retired_now -= size_of(retiree->size_class);
            release(heap, retiree);
        }
    }
    if (older != NULL) older->newer = gone->newer;
    *(gone->newer != NULL ? &gone->newer->older : &heap->newest) = older;
    free(gone);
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

znear_status heap_begin(heap *heap) {
    heap->guard = malloc(sizeof *heap->guard);
    if (heap->guard == NULL) return FAIL_MEMORY();
    heap_pin(heap, heap->guard);
    return ZNEAR_OK;
}

static void end_transaction(heap *heap, bool keep) {
    for (object *born; (born = braid_take(&heap->journal)) != NULL;) {
        heap->scraps[born->size_class] = NULL;
        if (!keep || born->dropped) release(heap, born);
    }
    remove_pin(heap, heap->guard);
    heap->guard = NULL;
}

void heap_commit(heap *heap) {
    end_transaction(heap, true);
}

void heap_abort(heap *heap) {
    for (object *revived; (revived = braid_take(&heap->guard->retired)) != NULL;)
        heap->retired_now -= size_of(revived->size_class);
    end_transaction(heap, false);
}
