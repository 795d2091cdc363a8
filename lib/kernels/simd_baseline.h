/* The primitives of simd.h in portable form, which compilers turn into SSE2 or NEON. */
#pragma once

INLINE floats floats_min(floats a, floats b) {
    return (floats)((ints)b ^ (((ints)a ^ (ints)b) & (a < b)));
}

INLINE floats floats_max(floats a, floats b) {
    return (floats)((ints)b ^ (((ints)a ^ (ints)b) & (a > b)));
}

INLINE floats floats_sqrt(floats v) {
    return (floats){sqrtf(v[0]), sqrtf(v[1]), sqrtf(v[2]), sqrtf(v[3])};
}

INLINE ints ints_min(ints a, ints b) {
    return b ^ ((a ^ b) & (a < b));
}

INLINE ints ints_max(ints a, ints b) {
    return b ^ ((a ^ b) & (a > b));
}

INLINE doubles doubles_min(doubles a, doubles b) {
    return (doubles)((longs)b ^ (((longs)a ^ (longs)b) & (a < b)));
}

INLINE doubles doubles_max(doubles a, doubles b) {
    return (doubles)((longs)b ^ (((longs)a ^ (longs)b) & (a > b)));
}

INLINE doubles doubles_sqrt(doubles v) {
    return (doubles){sqrt(v[0]), sqrt(v[1])};
}

INLINE floats floats_muladd(floats a, floats b, floats c) {
    return a * b + c;
}

INLINE ints ints_of_shorts(const void *values) {
    typedef int16_t four __attribute__((vector_size(8), aligned(1), may_alias));
    four narrow = *(const four *)values;
    return (ints)__builtin_shufflevector(narrow, narrow, 0, 0, 1, 1, 2, 2, 3, 3) >> 16;
}

INLINE ints ints_of_bytes(const void *values) {
    const int8_t *bytes = values;
    return (ints){bytes[0], bytes[1], bytes[2], bytes[3]};
}

INLINE doubles doubles_of_floats(const float *values) {
    return __builtin_convertvector(*(const half_floats *)values, doubles);
}

INLINE uint32_t floats_at_most(floats a, floats b) {
#ifdef __SSE2__
    return (uint32_t)__builtin_ia32_movmskps((floats)(a <= b));
#else
    ints bits = (a <= b) & (ints){1, 2, 4, 8};
    bits |= __builtin_shufflevector(bits, bits, 2, 3, 0, 1);
    return (uint32_t)(bits[0] | bits[1]);
#endif
}

INLINE uint32_t floats_equal(floats a, floats b) {
    return floats_at_most(a, b) & floats_at_most(b, a);
}

INLINE uint32_t doubles_below(doubles a, doubles b) {
    return (uint32_t)(a[0] < b[0]) | (uint32_t)(a[1] < b[1]) << 1;
}

INLINE uint32_t longs_at_most(longs a, longs b) {
    return (uint32_t)(a[0] <= b[0]) | (uint32_t)(a[1] <= b[1]) << 1;
}

INLINE floats floats_keep(floats v, uint32_t bits, floats other) {
    ints dropped = ((int32_t)bits & (ints){1, 2, 4, 8}) == 0;
    return (floats)(((ints)other & dropped) | ((ints)v & ~dropped));
}

INLINE floats floats_shift_in(floats before, floats v) {
    return __builtin_shufflevector(before, v, 3, 4, 5, 6);
}

INLINE floats floats_permute(floats v, ints lanes) {
    return (floats){v[lanes[0] & 3], v[lanes[1] & 3], v[lanes[2] & 3], v[lanes[3] & 3]};
}

INLINE ints ints_least(ints v) {
    v = ints_min(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
    return ints_min(v, __builtin_shufflevector(v, v, 1, 0, 3, 2));
}

INLINE void ints_compress(void *to, ints v, uint32_t bits) {
    if (bits % 16 == 0) return;
#pragma GCC unroll 4
    for (size_t i = 0, kept = 0; i < FLOATS; kept += bits >> i++ & 1) memcpy((int32_t *)to + kept, &(int32_t){v[i]}, 4);
}

INLINE uint32_t ints_at_most(ints a, ints b) {
    return floats_at_most((floats)((a > b) & 0x3f800000), (floats){0});
}

enum { DOT4_BIAS = 0 };

/* Even and odd bytes are multiplied as 16-bit numbers, in which two products still fit. */
INLINE ints ints_dot4(ints sum, ints a, ints b) {
    typedef int16_t shorts __attribute__((vector_size(VECTOR_BYTES)));
    shorts even_a = ((shorts)a & 255) - 128, odd_a = ((shorts)a >> 8 & 255) - 128;
    shorts even_b = (((shorts)b & 255) ^ 128) - 128, odd_b = (shorts)b >> 8;
    ints pairs = (ints)(even_a * even_b + odd_a * odd_b);
    return sum + (((pairs & 65535) ^ 32768) - 32768) + (pairs >> 16);
}

INLINE ints ints_dot4_nibbles(ints sum, ints a, ints b) {
    return ints_dot4(sum, a | (int32_t)0x80808080, b);
}
