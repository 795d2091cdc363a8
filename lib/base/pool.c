#include "base/pool.h"

#include <sanitizer/asan_interface.h>

typedef struct free_object {
    object object;
    struct free_object *next;
    struct free_object *previous; /* out of date in the first of a list, so that taking one touches no other */
} free_object;

/* Size classes step by a word up to SMALL, by a cache line up to MEDIUM, and by eighths of a doubling beyond. */
enum {
    WORD = 8,
    SMALL = 256,
    MEDIUM_LOG = 12,
    MEDIUM = 1 << MEDIUM_LOG,
    SMALL_CLASSES = SMALL / WORD,
    MEDIUM_CLASSES = SMALL_CLASSES + (MEDIUM - SMALL) / CACHE_LINE,
};

INLINE size_t class_of(size_t size) {
    size_t last = MAX(size, sizeof(free_object)) - 1;
    if (size <= SMALL) return last / WORD;
    if (size <= MEDIUM) return SMALL_CLASSES + (last - SMALL) / CACHE_LINE;
    size_t log = 63 - (size_t)__builtin_clzll(last);
    return MEDIUM_CLASSES + (log - MEDIUM_LOG) * 8 + (last >> (log - 3)) % 8;
}

INLINE size_t size_of(size_t class) {
    if (class < SMALL_CLASSES) return (class + 1) * WORD;
    if (class < MEDIUM_CLASSES) return SMALL + (class - SMALL_CLASSES + 1) * CACHE_LINE;
    size_t step = class - MEDIUM_CLASSES;
    return (9 + step % 8) << (MEDIUM_LOG - 3 + step / 8);
}

size_t pool_round(size_t size) {
    return size_of(class_of(size));
}

size_t object_size(const object *object) {
    return size_of(object->size_class);
}

static chunk *chunks_of(const object_pool *pool) {
    return pool->chunks.data;
}

void pool_destroy(object_pool *pool) {
    for (size_t i = 0; i < pool->chunk_count; i++) znear_free(chunks_of(pool)[i].start);
    znear_free(pool->chunks.data);
    znear_free(pool->spare.start);
}

znear_status pool_add_spare(object_pool *pool, size_t bytes) {
    /* Each chunk doubles the pool, so a small index stays small and a large one lies on huge pages. */
    size_t size = MEDIUM;
    while (size < MIN(pool->reserved, (size_t)HUGE_PAGE) || size < bytes) size *= 2;
    TRY(buffer_reserve(&pool->chunks, pool->chunk_count + 1, sizeof(chunk)));
    char *start = allocate_large(size);
    if (start == NULL) return FAIL_MEMORY();
    znear_free(pool->spare.start);
    pool->reserved += size - pool->spare.size;
    pool->spare = (chunk){start, size};
    return ZNEAR_OK;
}

static void close_newest(object_pool *pool) {
    if (pool->chunk_count == 0) return;
    chunk *newest = &chunks_of(pool)[pool->chunk_count - 1];
    newest->filled = (size_t)(pool->fresh - newest->start);
    newest->tail = (size_t)(pool->fresh_end - newest->start);
}

static void open_spare(object_pool *pool) {
    assert(pool->spare.start != NULL);
    close_newest(pool);
    chunks_of(pool)[pool->chunk_count++] = pool->spare;
    pool->fresh = pool->spare.start;
    pool->fresh_end = pool->spare.start + pool->spare.size;
    pool->spare = (chunk){0};
}

/* Odd sizes come off the far end, which keeps the near end aligned. */
static object *cut_fresh(object_pool *pool, size_t size) {
    enum { FETCH_AHEAD = 4096 };

    if (UNLIKELY(size > (uintptr_t)pool->fresh_end - (uintptr_t)pool->fresh)) open_spare(pool);
    if (size % CACHE_LINE != 0) {
        pool->fresh_end -= size;
        return (object *)pool->fresh_end;
    }
    for (size_t at = 0; at < MIN(size, FETCH_AHEAD); at += CACHE_LINE)
        prefetch_address((uintptr_t)pool->fresh + FETCH_AHEAD + at);
    pool->fresh += size;
    return (object *)(pool->fresh - size);
}

object *pool_allocate(object_pool *pool, size_t size) {
    size_t class = class_of(size);
    size = size_of(class);
    assert(size <= pool->promised);
    pool->promised -= size;
    pool->used += size;
    free_object *reused = pool->free_lists[class];
    if (reused != NULL) {
        pool->free_lists[class] = reused->next;
        prefetch_bytes(reused->next != NULL ? reused->next : reused, MIN(size, 16 * CACHE_LINE));
        ASAN_UNPOISON_MEMORY_REGION(reused, size);
    }
    object *born = reused != NULL ? &reused->object : cut_fresh(pool, size);
    *born = (object){.size_class = class};
    return born;
}

void pool_release(object_pool *pool, object *dead) {
    free_object *freed = (free_object *)dead;
    free_object **first = &pool->free_lists[dead->size_class];
    assert(!dead->free);
    dead->free = true;
    freed->next = *first;
    if (*first != NULL) (*first)->previous = freed;
    *first = freed;
    pool->used -= object_size(dead);
    ASAN_POISON_MEMORY_REGION(freed + 1, object_size(dead) - sizeof *freed);
}

/* ---- Giving chunks back ---- */

#define FOR_EACH_OBJECT(each, chunk)                                                                                   \
    for (object * (each) = (object *)(chunk).start; (char *)(each) < (chunk).start + (chunk).filled;                   \
         (each) = (object *)((char *)(each) + object_size(each)))

size_t pool_chunk_used(const object_pool *pool, size_t which) {
    size_t used = 0;
    FOR_EACH_OBJECT(each, chunks_of(pool)[which]) {
        used += each->free ? 0 : object_size(each);
    }
    return used;
}

static void unlink_free(object_pool *pool, const free_object *freed) {
    free_object **first = &pool->free_lists[freed->object.size_class];
    if (*first == freed) {
        *first = freed->next;
        return;
    }
    freed->previous->next = freed->next;
    if (freed->next != NULL) freed->next->previous = freed->previous;
}

static void unlink_holes(object_pool *pool, chunk going) {
    chunk tail = {going.start + going.tail, .filled = going.size - going.tail};
    FOR_EACH_OBJECT(each, going) {
        if (each->free) unlink_free(pool, (free_object *)each);
    }
    FOR_EACH_OBJECT(each, tail) {
        if (each->free) unlink_free(pool, (free_object *)each);
    }
}

void pool_keep_chunks(object_pool *pool, size_t count) {
    close_newest(pool);
    while (pool->chunk_count > count) {
        chunk going = chunks_of(pool)[--pool->chunk_count];
        unlink_holes(pool, going);
        pool->reserved -= going.size;
        znear_free(going.start);
    }
    const chunk *newest = count > 0 ? &chunks_of(pool)[count - 1] : NULL;
    pool->fresh = newest != NULL ? newest->start + newest->filled : NULL;
    pool->fresh_end = newest != NULL ? newest->start + newest->tail : NULL;
    pool->reserved -= pool->spare.size;
    znear_free(pool->spare.start);
    pool->spare = (chunk){0};
}

void pool_evacuate(object_pool *pool, size_t which, void (*moved)(void *context, object *copy), void *context) {
    chunk emptied = chunks_of(pool)[which];
    unlink_holes(pool, emptied);
    FOR_EACH_OBJECT(each, emptied) {
        if (each->free) continue;
        size_t size = object_size(each);
        moved(context, memcpy(pool_allocate(pool, size), each, size));
        pool->used -= size;
    }
    pool->chunk_count--;
    memmove(chunks_of(pool) + which, chunks_of(pool) + which + 1, (pool->chunk_count - which) * sizeof(chunk));
    pool->reserved -= emptied.size;
    znear_free(emptied.start);
}
