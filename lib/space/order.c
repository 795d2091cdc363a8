#include "space/order.h"

#include "space/key_box.h"

difference order_compare(int dims, const position *a, const position *b) {
    int height = key_height(dims, a->key, b->key);
    if (height == SAME_POSITION) return (difference){tie_height(a->tie, b->tie), a->tie > b->tie};
    return (difference){height, a->key[axis_at(height)] > b->key[axis_at(height)]};
}

uint32_t order_cut_ties(const uint64_t *ties, int count, int *height) {
    uint64_t differing = 0;
    for (int i = 1; i < count; i++) differing |= ties[i] ^ ties[0];
    *height = tie_height(differing, 0);
    uint32_t past = 0;
    for (int i = 0; i < count; i++) past |= (uint32_t)(ties[i] >> (*height >> AXIS_BITS) & 1) << i;
    return past;
}

/* The least double that has the bits of `x` at the rank and above. */
static double cell_start(double x, int rank) {
    if (rank == SIGN_RANK) return 0;
    int free_bits = rank - least_rank(bits_of(x));
    if (free_bits > MANTISSA_BITS) /* The cell reaches zero, from below. */
        return -double_of(((uint64_t)(rank - TIE_RANKS - MANTISSA_BITS) << MANTISSA_BITS) - 1);
    uint64_t mask = (UINT64_C(1) << free_bits) - 1;
    return double_of(x < 0 ? bits_of(x) | mask : bits_of(x) & ~mask);
}

INLINE uint32_t cut_keys(int dims, const double *keys, ptrdiff_t stride, int count, int *height) {
    double low[MAX_DIMS], high[MAX_DIMS];
    box_of_keys(dims, keys, stride, count, low, high);
    *height = key_height(dims, low, high);
    if (*height == SAME_POSITION) return 0;
    int axis = axis_at(*height);
    double start = cell_start(high[axis], *height >> AXIS_BITS);
    uint32_t past = 0;
    for (int i = count - 1; i >= 0; i--) past = 2 * past + (keys[i * stride + axis] >= start);
    return past;
}

uint32_t order_cut_keys(int dims, const double *keys, ptrdiff_t stride, int count, int *height) {
    return WITH_DIMS(dims, cut_keys, keys, stride, count, height);
}
