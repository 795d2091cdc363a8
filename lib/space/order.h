/* Morton order on raw doubles, with no bounds and no interleaving.
 *
 * Read each coordinate as a sign and an endless binary fraction. The level of two coordinates is the place of their
 * highest differing bit, and differing signs outrank every place. Of two keys, the axis with the highest level decides
 * by plain `<`; on equal levels the first axis does. Equal keys are ordered by a 64-bit tie.
 *
 * So a position is a string of bits, and each bit has a height. The positions that agree at and above a height are a
 * cell: a run of the order, and a box in space. */
#pragma once

#include "base/base.h"

/* A height is a rank, and in its low bits the axis, counted down. The 64 lowest ranks are the places of the tie. */
enum {
    AXIS_BITS = 6,
    HEIGHT_BITS = AXIS_BITS + 11,
    TIE_RANKS = 64,
    MANTISSA_BITS = 52,
    SIGN_RANK = 2000, /* above every bit of a key, as coordinates are bounded */
    LOWEST_KEY_HEIGHT = TIE_RANKS << AXIS_BITS,
    ABOVE_ALL_HEIGHTS = INT32_MAX,
    SAME_POSITION = -1,
};

_Static_assert(MAX_DIMS == 1 << AXIS_BITS, "a height names any axis");

/* Where a record belongs in the order. */
typedef struct position {
    uint64_t tie;
    double key[MAX_DIMS];
} position;

/* The rank of the lowest bit that a double with these bits can have. */
INLINE int least_rank(uint64_t bits) {
    int exponent = (int)(bits << 1 >> (MANTISSA_BITS + 1));
    return TIE_RANKS + MAX(exponent, 1);
}

/* The height of the highest bit in which two keys differ, or SAME_POSITION. */
INLINE int key_height(int dims, const double *a, const double *b) {
    int height = SAME_POSITION;
    for (int axis = 0; axis < dims; axis++) {
        uint64_t x = bits_of(a[axis]), y = bits_of(b[axis]);
        int top = 63 - __builtin_clzll((x ^ y) | 1);
        int rank = least_rank(MAX(x << 1, y << 1) >> 1) + MIN(top, MANTISSA_BITS);
        int own = (top == 63 ? SIGN_RANK : rank) << AXIS_BITS | (MAX_DIMS - 1 - axis);
        height = MAX(height, x != y ? own : SAME_POSITION);
    }
    return height;
}

INLINE int tie_height(uint64_t a, uint64_t b) {
    return a != b ? (63 - __builtin_clzll(a ^ b)) << AXIS_BITS : SAME_POSITION;
}

INLINE int axis_at(int height) {
    return MAX_DIMS - 1 - height % MAX_DIMS;
}

/* How one position lies to another. */
typedef struct difference {
    int height; /* of the highest bit in which they differ, or SAME_POSITION */
    bool after; /* the first comes after the second */
} difference;

difference order_compare(int dims, const position *a, const position *b);

/* Of 2 to 32 keys that lie `stride` doubles apart, finds the highest bit that differs, and returns those that have it.
 * Returns 0 if they are all the same. */
uint32_t order_cut_keys(int dims, const double *keys, ptrdiff_t stride, int count, int *height);

/* The same for the ties of equal keys. */
uint32_t order_cut_ties(const uint64_t *ties, int count, int *height);
