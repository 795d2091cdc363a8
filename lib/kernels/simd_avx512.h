/* The primitives of simd.h, on AVX-512. */
#pragma once

#include <immintrin.h>

INLINE floats floats_min(floats a, floats b) {
    return _mm512_min_ps(a, b);
}

INLINE floats floats_max(floats a, floats b) {
    return _mm512_max_ps(a, b);
}

INLINE floats floats_sqrt(floats v) {
    return _mm512_sqrt_ps(v);
}

INLINE ints ints_min(ints a, ints b) {
    return (ints)_mm512_min_epi32((__m512i)a, (__m512i)b);
}

INLINE ints ints_max(ints a, ints b) {
    return (ints)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE doubles doubles_min(doubles a, doubles b) {
    return _mm512_min_pd(a, b);
}

INLINE doubles doubles_max(doubles a, doubles b) {
    return _mm512_max_pd(a, b);
}

INLINE doubles doubles_sqrt(doubles v) {
    return _mm512_sqrt_pd(v);
}

INLINE floats floats_muladd(floats a, floats b, floats c) {
    return _mm512_fmadd_ps(a, b, c);
}

INLINE ints ints_of_shorts(const void *values) {
    return (ints)_mm512_cvtepi16_epi32(_mm256_loadu_si256(values));
}

INLINE ints ints_of_bytes(const void *values) {
    return (ints)_mm512_cvtepi8_epi32(_mm_loadu_si128(values));
}

INLINE doubles doubles_of_floats(const float *values) {
    return _mm512_cvtps_pd(_mm256_loadu_ps(values));
}

INLINE uint32_t floats_at_most(floats a, floats b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}

INLINE uint32_t floats_equal(floats a, floats b) {
    return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ);
}

INLINE uint32_t doubles_below(doubles a, doubles b) {
    return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ);
}

INLINE uint32_t longs_at_most(longs a, longs b) {
    return _mm512_cmple_epi64_mask((__m512i)a, (__m512i)b);
}

INLINE floats floats_keep(floats v, uint32_t bits, floats other) {
    return _mm512_mask_mov_ps(other, (__mmask16)bits, v);
}

INLINE floats floats_shift_in(floats before, floats v) {
    return (floats)_mm512_alignr_epi32((__m512i)v, (__m512i)before, 15);
}

INLINE floats floats_permute(floats v, ints lanes) {
    return _mm512_permutexvar_ps((__m512i)lanes, v);
}

INLINE ints ints_least(ints v) {
    v = ints_min(v, (ints)_mm512_shuffle_epi32((__m512i)v, 0xb1));
    v = ints_min(v, (ints)_mm512_shuffle_epi32((__m512i)v, 0x4e));
    __m512i x = (__m512i)v; /* The three other quarters are fetched side by side. */
    return ints_min(ints_min(v, (ints)_mm512_shuffle_i32x4(x, x, 0xb1)),
                    ints_min((ints)_mm512_shuffle_i32x4(x, x, 0x4e), (ints)_mm512_shuffle_i32x4(x, x, 0x1b)));
}

INLINE void ints_compress(void *to, ints v, uint32_t bits) {
    _mm512_storeu_si512(to, _mm512_maskz_compress_epi32((__mmask16)bits, (__m512i)v));
}

INLINE uint32_t ints_at_most(ints a, ints b) {
    return _mm512_cmple_epi32_mask((__m512i)a, (__m512i)b);
}

enum { DOT4_BIAS = 128 };

/* Needs VNNI, which some processors with AVX-512 lack; as assembly it cannot spread to other code. */
INLINE ints ints_dot4(ints sum, ints a, ints b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
}

INLINE ints ints_dot4_nibbles(ints sum, ints a, ints b) {
    return ints_dot4(sum, a, b);
}
