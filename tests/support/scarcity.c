#include "support/scarcity.h"

#include <errno.h>
#include <stdatomic.h>

static atomic_long countdown = -1, live;
static atomic_bool armed;

void scarcity_begin(size_t successes) {
    countdown = (long)successes;
    armed = true;
}

bool scarcity_end(size_t *left) {
    armed = false;
    *left = (size_t)countdown;
    return countdown < 0;
}

long live_allocations(void) {
    return live;
}

/* Counts a new allocation unless it is to fail. */
static bool fails(bool is_new) {
    if (armed && countdown-- == 0) return true;
    live += is_new;
    return false;
}

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's --wrap chooses these names.
void *__real_malloc(size_t size), *__wrap_malloc(size_t size);
void *__real_calloc(size_t count, size_t size), *__wrap_calloc(size_t count, size_t size);
void *__real_realloc(void *old, size_t size), *__wrap_realloc(void *old, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t size),
    __wrap_posix_memalign(void **out, size_t alignment, size_t size);
void __real_free(void *memory), __wrap_free(void *memory);

void *__wrap_malloc(size_t size) {
    return fails(true) ? NULL : __real_malloc(size);
}

void *__wrap_calloc(size_t count, size_t size) {
    return fails(true) ? NULL : __real_calloc(count, size);
}

void *__wrap_realloc(void *old, size_t size) {
    return fails(old == NULL) ? NULL : __real_realloc(old, size);
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t size) {
    return fails(true) ? ENOMEM : __real_posix_memalign(out, alignment, size);
}

void __wrap_free(void *memory) {
    live -= memory != NULL;
    __real_free(memory);
}

// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
