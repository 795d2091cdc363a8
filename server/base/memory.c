#include "base/memory.h"

#include <openssl/crypto.h>
#include <pthread.h>
#include <stdatomic.h>

#include "allocator.h"
#include "base/machine.h"

enum {
    LEAST_HEADROOM = 64 << 20, /* between --max-memory and the size of the process */
    UNMETERED = 24 << 20,      /* what the meter cannot see: this, and a share of --max-memory */
    SHARDS = 16,
    STEP = 32 << 10,
};

/* Threads count small changes apart, so that they seldom write to one cache line. */
static struct { _Alignas(64) atomic_ptrdiff_t bytes; } shards[SHARDS];

static atomic_ptrdiff_t total;
static atomic_size_t unpurged; /* freed, and perhaps still resident */
static size_t ceilings[] = {[MEMORY_BULK] = PTRDIFF_MAX, [MEMORY_REQUEST] = PTRDIFF_MAX, [MEMORY_VITAL] = PTRDIFF_MAX};
static size_t reserve = PTRDIFF_MAX, unmetered_allowance;
static void (*purge_allocator)(void);

static _Thread_local memory_priority own_priority;

memory_priority memory_set_priority(memory_priority priority) {
    memory_priority before = own_priority;
    own_priority = priority;
    return before;
}

size_t memory_process_size(size_t max_memory) {
    return MAX(max_memory / 65 * 100, max_memory + LEAST_HEADROOM);
}

size_t memory_for_indexes(size_t process_size) {
    size_t least = process_size / 8;
    return MIN(process_size / 100 * 65, MAX(process_size, LEAST_HEADROOM + least) - LEAST_HEADROOM);
}

void memory_set_limits(size_t max_memory, size_t process_size, void (*purge)(void)) {
    unmetered_allowance = UNMETERED + max_memory / 64;
    size_t headroom = process_size - max_memory - unmetered_allowance;
    ceilings[MEMORY_BULK] = max_memory + headroom / 100 * 55;
    ceilings[MEMORY_REQUEST] = max_memory + headroom / 100 * 80;
    ceilings[MEMORY_VITAL] = max_memory + headroom;
    reserve = ceilings[MEMORY_VITAL] - ceilings[MEMORY_BULK];
    purge_allocator = purge;
}

size_t memory_metered(void) {
    ptrdiff_t bytes = total;
    return bytes > 0 ? (size_t)bytes : 0;
}

size_t memory_ceiling(memory_priority priority) {
    return ceilings[priority];
}

size_t memory_room(memory_priority priority) {
    size_t used = memory_metered();
    return ceilings[priority] - MIN(used, ceilings[priority]);
}

size_t memory_reserve(void) {
    return reserve;
}

static atomic_ptrdiff_t *own_shard(void) {
    static atomic_size_t threads;
    static _Thread_local atomic_ptrdiff_t *shard;
    if (shard == NULL) shard = &shards[threads++ % SHARDS].bytes;
    return shard;
}

/* Many threads, or much fragmentation, can take more than was allowed for. Nothing freed is resident now. */
static void count_unmetered_excess(void) {
#ifndef ZNEAR_SANITIZED                /* A sanitizer's own memory is none of the server's. */
    static ptrdiff_t unmetered_excess; /* as last measured, and counted in the total */
    ptrdiff_t excess = (ptrdiff_t)(resident_bytes() - unmetered_allowance - unpurged) - (total - unmetered_excess);
    total += MAX(excess, 0) - unmetered_excess;
    unmetered_excess = MAX(excess, 0);
#endif
}

/* The allocator keeps freed pages for a while, and other threads and sizes cannot use them. */
static void purge_if_crowded(size_t used) {
    static pthread_mutex_t purging = PTHREAD_MUTEX_INITIALIZER;
    if (used + unpurged <= ceilings[MEMORY_REQUEST]) return;
    pthread_mutex_lock(&purging);
    size_t freed = unpurged;
    if (used + freed > ceilings[MEMORY_REQUEST] && freed >= 1 << 20) {
        purge_allocator();
        unpurged -= freed;
        count_unmetered_excess();
    }
    pthread_mutex_unlock(&purging);
}

/* A small allocation has the highest ceiling, so that errors can still be sent and small requests served. */
bool memory_charge(ptrdiff_t bytes) {
    bool small = bytes > -STEP && bytes < STEP;
    ptrdiff_t step = bytes;
    if (small) {
        step = atomic_fetch_add_explicit(own_shard(), bytes, memory_order_relaxed) + bytes;
        if (step > -STEP && step < STEP) return true;
        step = atomic_exchange(own_shard(), 0);
    }
    ptrdiff_t used = atomic_fetch_add(&total, step) + step;
    if (step < 0) unpurged += (size_t)-step;
    if (bytes <= 0 || used <= 0) return true;
    if (own_priority != MEMORY_VITAL && (size_t)used > ceilings[small ? MEMORY_VITAL : own_priority]) {
        total -= bytes;
        return false;
    }
    purge_if_crowded((size_t)used);
    return true;
}

/* ---- Routing allocations here ---- */

static void *openssl_malloc(size_t size, const char *file, int line) {
    (void)file;
    (void)line;
    return znear_malloc(size);
}

static void *openssl_realloc(void *memory, size_t size, const char *file, int line) {
    (void)file;
    (void)line;
    return znear_realloc(memory, size);
}

static void openssl_free(void *memory, const char *file, int line) {
    (void)file;
    (void)line;
    znear_free(memory);
}

/* Before main(), since nothing may be freed through the meter that was not allocated through it. */
__attribute__((constructor)) static void start_metering(void) {
    znear_set_meter(memory_charge);
    proto_allocator = (allocator){znear_realloc, znear_free};
    CRYPTO_set_mem_functions(openssl_malloc, openssl_realloc, openssl_free);
}
