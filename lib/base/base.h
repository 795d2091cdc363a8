/* What every file of the engine needs: error messages, growable buffers, and small helpers for bits and prefetching. */
#pragma once

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "znear_host.h"

/* Kernels are specialised by inlining. Sanitizers would take minutes over all those copies. */
#ifdef ZNEAR_SANITIZED
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

#define ALIGNED __attribute__((aligned(CACHE_LINE)))
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
/* States an invariant for readers and analysers; UBSan checks it. */
#define ASSUME(condition) ((condition) ? (void)0 : __builtin_unreachable())
#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Returns from the calling function unless `call` gives ZNEAR_OK. Only for functions with nothing to clean up. */
#define TRY(call)                                                                                                      \
    do {                                                                                                               \
        znear_status tried = (call);                                                                                   \
        if (UNLIKELY(tried != ZNEAR_OK)) return tried;                                                                 \
    } while (0)

/* Calls a function whose first argument is the number of dimensions, so that the usual numbers are constants in it. */
#define WITH_DIMS(dims, function, ...)                                                                                 \
    ((dims) == 3 ? function(3, __VA_ARGS__) : (dims) == 2 ? function(2, __VA_ARGS__) : function(dims, __VA_ARGS__))

/* The arguments of "%.*s" for a znear_text. */
#define TEXT_ARGS(text) (int)MIN((text).size, (size_t)ZNEAR_MAX_NAME_BYTES), (text).bytes

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20, MAX_DIMS = 64 /* of a point that is stored as doubles */ };

__attribute__((cold, format(printf, 1, 2))) void set_error(const char *format, ...);

/* Sets the sentence of znear_error(), and is `status`. */
#define FAIL(status, ...) (set_error(__VA_ARGS__), (status))
#define FAIL_MEMORY() FAIL(ZNEAR_ENOMEM, "out of memory")

/* Fails znear_check() unless the invariant holds. */
#define REQUIRE(condition, what)                                                                                       \
    if (!(condition)) return FAIL(ZNEAR_EINVAL, "broken invariant: %s", what)

/* Puts "NOUN N: " before the current sentence. */
__attribute__((cold)) void locate_error(const char *noun, size_t number);

/* A block of memory that only grows. Starts as {0}; release it with znear_free(buffer.data). */
typedef struct buffer {
    void *data;
    size_t capacity;
} buffer;

znear_status buffer_grow(buffer *buffer, size_t bytes);

/* Makes room for `count` items, keeping the contents. */
INLINE znear_status buffer_reserve(buffer *buffer, size_t count, size_t item_size) {
    size_t bytes;
    if (__builtin_mul_overflow(count, item_size, &bytes)) return FAIL_MEMORY();
    return UNLIKELY(bytes > buffer->capacity) ? buffer_grow(buffer, bytes) : ZNEAR_OK;
}

/* As znear_malloc(), but aligned to a cache line and, when large, on huge pages, which cut the cost of a random read.
 */
void *allocate_large(size_t bytes);

/* znear_clock(), which it steps when the system's clock lastingly disagrees. */
int64_t default_clock(void);

/* For timing work. */
double steady_seconds(void);

/* The processor time that the calling thread has used. It costs a system call. */
double thread_seconds(void);

#define FAIL_STOPPED() FAIL(ZNEAR_ESTOPPED, "the watch said to stop")

INLINE znear_status watch_check(znear_watch watch) {
    return watch.stop != NULL && watch.stop(watch.context) ? FAIL_STOPPED() : ZNEAR_OK;
}

INLINE size_t round_up(size_t size, size_t unit) {
    return (size + unit - 1) / unit * unit;
}

/* The lowest `count` bits, for a count of up to 32. */
INLINE uint32_t low_bits(int count) {
    return (uint32_t)((UINT64_C(1) << count) - 1);
}

/* Removes the lowest set bit and returns its place. */
INLINE int pop_bit(uint32_t *bits) {
    int place = __builtin_ctz(*bits);
    *bits &= *bits - 1;
    return place;
}

INLINE uint64_t bits_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

INLINE double double_of(uint64_t bits) {
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* GCC deletes a function or loop that only prefetches, unless it also has some effect. */
INLINE void prefetch(const void *address) {
    __builtin_prefetch(address);
    __asm__ volatile("");
}

/* For addresses that may point at nothing, and so allow no pointer arithmetic. */
INLINE void prefetch_address(uintptr_t address) {
    prefetch((const void *)address); // NOLINT(performance-no-int-to-ptr)
}

/* `start` should be the start of a cache line, or the last line may be missed. */
INLINE void prefetch_bytes(const void *start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += CACHE_LINE) prefetch_address((uintptr_t)start + at);
}

/* As memcpy() of 8-byte words, but with no call for the few that most points have. */
INLINE void copy_words(void *to, const void *from, int count) {
    if (count == 2)
        memcpy(to, from, 2 * sizeof(double));
    else if (count == 3)
        memcpy(to, from, 3 * sizeof(double));
    else if (count == 4)
        memcpy(to, from, 4 * sizeof(double));
    else
        memcpy(to, from, count * sizeof(double));
}

/* Whether two runs of doubles have the same bits. */
INLINE bool same_words(const double *a, const double *b, int count) {
    uint64_t differing = 0;
    for (int i = 0; i < count; i++) differing |= bits_of(a[i]) ^ bits_of(b[i]);
    return differing == 0;
}
