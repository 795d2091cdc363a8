/* The thin layer under the kernels: vectors as wide as the instruction set this file is compiled for, and the few
 * operations that GNU vector extensions lack. Arithmetic, comparison and indexing come from the compiler. */
#pragma once

#include "base/base.h"

#if defined(__AVX512F__)
enum { VECTOR_BYTES = 64 };
#elif defined(__AVX2__)
enum { VECTOR_BYTES = 32 };
#else
enum { VECTOR_BYTES = 16 };
#endif

enum { FLOATS = VECTOR_BYTES / 4, DOUBLES = VECTOR_BYTES / 8 };

/* They may be read from and written to any array of their elements. */
typedef float floats __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef float half_floats __attribute__((vector_size(VECTOR_BYTES / 2), aligned(4), may_alias));
typedef int32_t ints __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));
typedef double doubles __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));
typedef int64_t longs __attribute__((vector_size(VECTOR_BYTES), aligned(8), may_alias));

/* Each of these defines:
 *
 *   floats_min, floats_max, floats_sqrt, ints_min, ints_max, doubles_min, doubles_max, doubles_sqrt
 *   floats_muladd(a, b, c)       a * b + c, fused or not: only for bounds, never for a reported distance
 *   ints_of_shorts(values)       converts int16s; likewise ints_of_bytes and doubles_of_floats
 *   floats_at_most(a, b)         a bit for each lane where a <= b
 *                                likewise floats_equal, doubles_below, ints_at_most and longs_at_most
 *   floats_keep(v, bits, other)  v where the bit is set, else `other`
 *   floats_shift_in(before, v)   v moved up a lane, with the last lane of `before` entering
 *   ints_least(v)                the least lane, in every lane
 *   floats_permute(v, lanes)     v[lanes[0]], v[lanes[1]], ...; out-of-range numbers wrap
 *   ints_compress(to, v, bits)   stores the chosen lanes side by side, and may scribble on a vector's worth
 *   ints_dot4(sum, a, b)         adds the dot product of each lane's four bytes, and DOT4_BIAS times the sum of b's.
 *                                Those of a are signed plus 128, those of b signed, and none is -128
 *   ints_dot4_nibbles(sum, a, b) the same with no bias, where the bytes of a are 0 to 15
 */
#if defined(__AVX512F__)
#include "kernels/simd_avx512.h"
#elif defined(__AVX2__)
#include "kernels/simd_avx2.h"
#else
#include "kernels/simd_baseline.h"
#endif

INLINE floats floats_all(float value) {
    return value - (floats){0};
}

INLINE ints ints_all(int32_t value) {
    return value - (ints){0};
}

INLINE floats floats_of_codes(const int16_t *codes) {
    return __builtin_convertvector(ints_of_shorts(codes), floats);
}

INLINE doubles doubles_all(double value) {
    return value - (doubles){0};
}

INLINE longs longs_all(int64_t value) {
    return value - (longs){0};
}

/* 0, 1, 2, ... */
INLINE ints ints_iota(void) {
    static const int32_t iota[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return *(const ints *)iota;
}

INLINE floats floats_abs(floats v) {
    return (floats)((ints)v & INT32_MAX);
}

INLINE doubles doubles_abs(doubles v) {
    return (doubles)((longs)v & INT64_MAX);
}

/* `where` is the result of a vector comparison. */
INLINE doubles doubles_select(longs where, doubles yes, doubles no) {
    return (doubles)(((longs)yes & where) | ((longs)no & ~where));
}

/* Each lane takes the one whose number differs by the bits of `partner`, a constant. */
INLINE floats floats_swap(floats v, int partner) {
#ifdef __clang__
    return floats_permute(v, ints_iota() ^ partner);
#else /* Only so does GCC find the quicker instruction for a near partner. */
    return __builtin_shuffle(v, ints_iota() ^ partner);
#endif
}

INLINE float floats_total(floats v) {
#pragma GCC unroll 4
    for (int step = FLOATS / 2; step > 0; step /= 2) v += floats_swap(v, step);
    return v[0];
}

INLINE int32_t ints_total(ints v) {
#pragma GCC unroll 4
    for (int step = FLOATS / 2; step > 0; step /= 2) v += (ints)floats_swap((floats)v, step);
    return v[0];
}

INLINE floats floats_clamp(floats v, float low, float high) {
    return floats_min(floats_max(v, floats_all(low)), floats_all(high));
}

/* To the nearest whole number, for magnitudes below 2^22. */
INLINE floats floats_round(floats v) {
    return (v + 0x1.8p23F) - 0x1.8p23F;
}

/* Stores whole numbers that fit a signed byte, one for each lane. */
INLINE void floats_store_bytes(void *to, floats v) {
    typedef int8_t bytes __attribute__((vector_size(FLOATS), aligned(1), may_alias));
    *(bytes *)to = __builtin_convertvector(__builtin_convertvector(v, ints), bytes);
}
