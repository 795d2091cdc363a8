#include "space/order.h"

/* Levels count places from that of the smallest subnormal, which is 1. */
enum { LEVEL_EQUAL = 0, LEVEL_SIGN = 2100, MANTISSA_BITS = 52, TIE_HEIGHTS = 64 };

static const uint64_t SIGN_BIT = UINT64_C(1) << 63;
static const double BELOW_ALL = -0x1p500;

static int top_bit(uint64_t bits) {
    return 63 - __builtin_clzll(bits);
}

static int exponent_of(uint64_t bits) {
    return (int)((bits & ~SIGN_BIT) >> MANTISSA_BITS);
}

static int level_of(double a, double b) {
    uint64_t differing = bits_of(a) ^ bits_of(b);
    if (differing == 0) return LEVEL_EQUAL;
    if (differing & SIGN_BIT) return LEVEL_SIGN;
    int exponent = MAX(exponent_of(bits_of(a)), exponent_of(bits_of(b)));
    return MAX(exponent, 1) + MIN(top_bit(differing), MANTISSA_BITS);
}

/* The axis that decides between two keys. */
static int deciding_axis(int dims, const double *a, const double *b, int *level) {
    int decider = 0;
    *level = LEVEL_EQUAL;
    for (int axis = 0; axis < dims; axis++) {
        int candidate = level_of(a[axis], b[axis]);
        if (candidate > *level) *level = candidate, decider = axis;
    }
    return decider;
}

bool order_before(int dims, const double *a, uint64_t a_tie, const double *b, uint64_t b_tie) {
    int level, axis = deciding_axis(dims, a, b, &level);
    return level == LEVEL_EQUAL ? a_tie < b_tie : a[axis] < b[axis];
}

/* The least double that agrees with `x` at `level` and above. */
static double cell_start(double x, int level) {
    if (level > LEVEL_SIGN) return BELOW_ALL;
    if (level == LEVEL_SIGN) return x < 0 ? BELOW_ALL : 0;
    int free_bits = level - MAX(exponent_of(bits_of(x)), 1);
    if (free_bits <= 0) return x;
    if (free_bits > MANTISSA_BITS) /* The cell reaches zero. */
        return x < 0 ? -double_of(((uint64_t)(level - MANTISSA_BITS) << MANTISSA_BITS) - 1) : 0;
    uint64_t mask = (UINT64_C(1) << free_bits) - 1;
    return double_of(x < 0 ? bits_of(x) | mask : bits_of(x) & ~mask);
}

int order_cut_box(int dims, const double *low, const double *high, boundary *cut) {
    int level, decider = deciding_axis(dims, low, high, &level);
    /* Later axes rank below the decider, so their bit at this level is free too. */
    for (int axis = 0; axis < dims; axis++) cut->key[axis] = cell_start(high[axis], level + (axis > decider));
    cut->tie = 0;
    cut->height = (uint32_t)(TIE_HEIGHTS + level * MAX_DIMS - decider);
    return decider;
}

static uint32_t cut_ties(const uint64_t *ties, int count, boundary *cut) {
    uint64_t low = UINT64_MAX, high = 0;
    for (int i = 0; i < count; i++) low = MIN(low, ties[i]), high = MAX(high, ties[i]);
    int place = top_bit(low ^ high);
    cut->tie = high >> place << place;
    cut->height = (uint32_t)place;
    uint32_t past = 0;
    for (int i = 0; i < count; i++) past |= (uint32_t)(ties[i] >= cut->tie) << i;
    return past;
}

uint32_t order_cut(int dims, const double *low, const double *high, const double *keys, const uint64_t *ties, int count,
                   boundary *cut) {
    if (memcmp(low, high, dims * sizeof *low) == 0) {
        memcpy(cut->key, high, dims * sizeof *high);
        return cut_ties(ties, count, cut);
    }
    int axis = order_cut_box(dims, low, high, cut);
    uint32_t past = 0;
    for (int i = 0; i < count; i++) past |= (uint32_t)(keys[i * dims + axis] >= cut->key[axis]) << i;
    return past;
}
