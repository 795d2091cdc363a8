/* cmocka, and seeded randomness. */
#pragma once

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#ifndef COUNT_OF
#define COUNT_OF(array) (sizeof(array) / sizeof(__typeof__(*(array))))
#endif

/* What is being tried, for the message of a failure. Set it with set_context(). */
extern char test_context[256];

#define set_context(...) snprintf(test_context, sizeof test_context, __VA_ARGS__)

__attribute__((noreturn, format(printf, 3, 4))) void fail_at(const char *file, int line, const char *format, ...);

#define expect(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define assert_near(value, wanted, tolerance)                                                                          \
    expect(fabs((value) - (wanted)) <= (tolerance), "%s is %.17g, not %.17g", #value, (double)(value), (double)(wanted))
#define assert_contains(text, part) expect(strstr(text, part) != NULL, "'%s' lacks '%s'", text, part)

typedef struct randomness {
    uint64_t state;
} randomness;

uint64_t random_bits(randomness *random);

static inline size_t random_below(randomness *random, size_t bound) {
    return random_bits(random) % bound;
}

static inline bool one_in(randomness *random, size_t odds) {
    return random_below(random, odds) == 0;
}

static inline double random_between(randomness *random, double low, double high) {
    return low + (high - low) * ((double)(random_bits(random) >> 11) * 0x1p-53);
}

/* A number from the environment, for running a test longer than usual. */
size_t setting(const char *name, size_t usual);

/* As calloc(), but it fails the test in place of returning NULL. */
void *allocate_zeroed(size_t count, size_t size);
