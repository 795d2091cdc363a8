/* The primitives of simd.h, on AVX2. */
#pragma once

#include <immintrin.h>

INLINE floats floats_min(floats a, floats b) {
    return _mm256_min_ps(a, b);
}

INLINE floats floats_max(floats a, floats b) {
    return _mm256_max_ps(a, b);
}

INLINE floats floats_sqrt(floats v) {
    return _mm256_sqrt_ps(v);
}

INLINE ints ints_min(ints a, ints b) {
    return (ints)_mm256_min_epi32((__m256i)a, (__m256i)b);
}

INLINE ints ints_max(ints a, ints b) {
    return (ints)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE doubles doubles_min(doubles a, doubles b) {
    return _mm256_min_pd(a, b);
}

INLINE doubles doubles_max(doubles a, doubles b) {
    return _mm256_max_pd(a, b);
}

INLINE doubles doubles_sqrt(doubles v) {
    return _mm256_sqrt_pd(v);
}

INLINE floats floats_muladd(floats a, floats b, floats c) {
    return _mm256_fmadd_ps(a, b, c);
}

INLINE ints ints_of_shorts(const void *values) {
    return (ints)_mm256_cvtepi16_epi32(_mm_loadu_si128(values));
}

INLINE ints ints_of_bytes(const void *values) {
    return (ints)_mm256_cvtepi8_epi32(_mm_loadl_epi64(values));
}

INLINE doubles doubles_of_floats(const float *values) {
    return _mm256_cvtps_pd(_mm_loadu_ps(values));
}

INLINE uint32_t floats_at_most(floats a, floats b) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_LE_OQ));
}

INLINE uint32_t floats_equal(floats a, floats b) {
    return (uint32_t)_mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_EQ_OQ));
}

INLINE uint32_t doubles_below(doubles a, doubles b) {
    return (uint32_t)_mm256_movemask_pd(_mm256_cmp_pd(a, b, _CMP_LT_OQ));
}

INLINE uint32_t longs_at_most(longs a, longs b) {
    return (uint32_t)_mm256_movemask_pd((__m256d)(a > b)) ^ 15;
}

INLINE floats floats_keep(floats v, uint32_t bits, floats other) {
    ints as_signs = (int32_t)bits << (ints){31, 30, 29, 28, 27, 26, 25, 24};
    return _mm256_blendv_ps(other, v, (__m256)as_signs);
}

INLINE floats floats_shift_in(floats before, floats v) {
    return (floats)_mm256_alignr_epi8((__m256i)v, (__m256i)_mm256_permute2f128_ps(before, v, 0x21), 12);
}

INLINE floats floats_permute(floats v, ints lanes) {
    return _mm256_permutevar8x32_ps(v, (__m256i)lanes);
}

INLINE ints ints_least(ints v) {
    v = ints_min(v, (ints)_mm256_shuffle_epi32((__m256i)v, 0xb1));
    v = ints_min(v, (ints)_mm256_shuffle_epi32((__m256i)v, 0x4e));
    return ints_min(v, (ints)_mm256_permute2x128_si256((__m256i)v, (__m256i)v, 1));
}

/* The numbers of the set bits of a byte, one in each byte from the lowest up. */
#define SET_BIT(byte, bit) ((uint64_t)((byte) >> (bit)&1) * (bit) << 8 * __builtin_popcount((byte) % (1 << (bit))))
#define SET_BITS(b)                                                                                                    \
    (SET_BIT(b, 1) | SET_BIT(b, 2) | SET_BIT(b, 3) | SET_BIT(b, 4) | SET_BIT(b, 5) | SET_BIT(b, 6) | SET_BIT(b, 7))
#define SET_BITS_4(b) SET_BITS(b), SET_BITS((b) + 1), SET_BITS((b) + 2), SET_BITS((b) + 3)
#define SET_BITS_16(b) SET_BITS_4(b), SET_BITS_4((b) + 4), SET_BITS_4((b) + 8), SET_BITS_4((b) + 12)
#define SET_BITS_64(b) SET_BITS_16(b), SET_BITS_16((b) + 16), SET_BITS_16((b) + 32), SET_BITS_16((b) + 48)

INLINE void ints_compress(void *to, ints v, uint32_t bits) {
    static const uint64_t lanes[256] = {SET_BITS_64(0), SET_BITS_64(64), SET_BITS_64(128), SET_BITS_64(192)};
    _mm256_storeu_si256(to, _mm256_permutevar8x32_epi32((__m256i)v, (__m256i)ints_of_bytes(lanes + bits % 256)));
}

INLINE uint32_t ints_at_most(ints a, ints b) {
    return (uint32_t)_mm256_movemask_ps((__m256)(a > b)) ^ 255;
}

enum { DOT4_BIAS = 0 };

/* With b's signs moved onto a, pairs of products fit 16 bits. */
INLINE ints ints_dot4(ints sum, ints a, ints b) {
    __m256i signed_a = _mm256_xor_si256((__m256i)a, _mm256_set1_epi8(-128));
    __m256i pairs = _mm256_maddubs_epi16(_mm256_abs_epi8((__m256i)b), _mm256_sign_epi8(signed_a, (__m256i)b));
    return sum + (ints)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
}

INLINE ints ints_dot4_nibbles(ints sum, ints a, ints b) {
    return sum + (ints)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)a, (__m256i)b), _mm256_set1_epi16(1));
}
