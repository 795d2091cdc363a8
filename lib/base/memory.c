/* Every allocation of the engine, so that a host can count and refuse them. */
#include <malloc.h>
#include <sys/mman.h>

#include "base/base.h"

static znear_meter *meter;

void znear_set_meter(znear_meter *given) {
    meter = given;
}

/* Fresh memory is not resident until it is touched, so asking after the allocation is early enough. */
static void *metered(void *memory) {
    if (meter == NULL || memory == NULL || meter((ptrdiff_t)malloc_usable_size(memory))) return memory;
    free(memory);
    return NULL;
}

/* Faults on small pages would take longer than filling a large buffer does. */
void *znear_malloc(size_t size) {
    return size >= HUGE_PAGE ? allocate_large(size) : metered(malloc(size));
}

void *znear_calloc(size_t count, size_t size) {
    return metered(calloc(count, size));
}

/* A realloc() could not be taken back if the meter refused it. */
void *znear_realloc(void *memory, size_t size) {
    if (meter == NULL) return realloc(memory, size);
    void *moved = znear_malloc(size);
    if (moved == NULL || memory == NULL) return moved;
    size_t old_size = malloc_usable_size(memory);
    memcpy(moved, memory, MIN(size, old_size));
    znear_free(memory);
    return moved;
}

static void advise_whole_pages(void *memory, size_t bytes, int advice) {
    if (bytes >= HUGE_PAGE) madvise(memory, bytes / HUGE_PAGE * HUGE_PAGE, advice); /* It may be ignored. */
}

void *allocate_large(size_t bytes) {
    void *memory = NULL;
    if (posix_memalign(&memory, bytes >= HUGE_PAGE ? HUGE_PAGE : CACHE_LINE, bytes) != 0) return NULL;
    memory = metered(memory);
    if (memory != NULL) advise_whole_pages(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

/* Huge pages are turned off again, or a small object that reuses the memory would take up a whole one. */
void znear_free(void *memory) {
    if (memory == NULL) return;
    bool may_be_huge = (uintptr_t)memory % HUGE_PAGE == 0;
    size_t bytes = meter != NULL || may_be_huge ? malloc_usable_size(memory) : 0;
    if (may_be_huge) advise_whole_pages(memory, bytes, MADV_NOHUGEPAGE);
    free(memory);
    if (meter != NULL) meter(-(ptrdiff_t)bytes);
}
