/* Two doubles in one register, which every supported processor has, for code that is not compiled as a kernel. */
#pragma once

#include "base/base.h"

/* It may be read from and written to any array of doubles. */
typedef double double_pair __attribute__((vector_size(16), aligned(8), may_alias));
typedef int64_t long_pair __attribute__((vector_size(16)));

INLINE double_pair pair_min(double_pair a, double_pair b) {
#ifdef __SSE2__
    return __builtin_ia32_minpd(a, b);
#else
    return (double_pair){MIN(a[0], b[0]), MIN(a[1], b[1])};
#endif
}

INLINE double_pair pair_max(double_pair a, double_pair b) {
#ifdef __SSE2__
    return __builtin_ia32_maxpd(a, b);
#else
    return (double_pair){MAX(a[0], b[0]), MAX(a[1], b[1])};
#endif
}

INLINE double_pair pair_abs(double_pair v) {
    return (double_pair)((long_pair)v & INT64_MAX);
}

/* A bit for each lane of a comparison's result that is true. */
INLINE unsigned pair_bits(long_pair where) {
#ifdef __SSE2__
    return (unsigned)__builtin_ia32_movmskpd((double_pair)where);
#else
    return (unsigned)((where[0] & 1) | (where[1] & 2));
#endif
}

/* A key's coordinates at `axis` and the next. The last of an odd number comes with a zero. */
INLINE double_pair pair_at(const double *key, int axis, int dims) {
    return axis + 1 < dims ? *(const double_pair *)(key + axis) : (double_pair){key[axis], 0};
}

INLINE void pair_store(double *key, int axis, int dims, double_pair v) {
    key[axis] = v[0];
    if (axis + 1 < dims) key[axis + 1] = v[1];
}
