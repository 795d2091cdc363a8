/* Digits for a radix sort into Morton order. Each holds the first few levels in which the keys at hand differ, so no
 * bits are spent on where the data lies. */
#pragma once

#include "kinds/morton/list/bulk_load.h"

enum { DIGIT_BITS = 12 };

/* A row to sort, and then its key. */
typedef struct sort_item {
    uint32_t row, digit;
    double key[];
} sort_item;

INLINE size_t item_bytes(int dims) {
    return sizeof(sort_item) + dims * sizeof(double);
}

INLINE sort_item *item_at(const sort_item *items, int dims, size_t at) {
    return (sort_item *)((char *)items + at * item_bytes(dims));
}

typedef struct key_bounds {
    double low[BULK_DIMS], high[BULK_DIMS];
} key_bounds;

INLINE void bounds_clear(int dims, key_bounds *bounds) {
    for (int axis = 0; axis < dims; axis++) {
        bounds->low[axis] = INFINITY;
        bounds->high[axis] = -INFINITY;
    }
}

INLINE void bounds_include(int dims, key_bounds *restrict bounds, const sort_item *items, size_t count) {
    for (size_t i = 0; i < count; i++)
        for (int axis = 0; axis < dims; axis++) {
            double x = item_at(items, dims, i)->key[axis];
            bounds->low[axis] = MIN(bounds->low[axis], x);
            bounds->high[axis] = MAX(bounds->high[axis], x);
        }
}

/* How the keys of one pass become digits. */
typedef struct digit_rule {
    uint32_t digits; /* the number of different digits */
    int levels, common_levels;
    double scale;
    uint16_t spread[1 << DIGIT_BITS / 2]; /* a number with its bits set `dims` apart */
} digit_rule;

/* A coordinate as an integer with the same cells: a magnitude, mirrored on the negative side. */
INLINE uint64_t cell_number(double x, double scale) {
    int64_t magnitude = (int64_t)(fabs(x) * scale);
    return (uint64_t)(x < 0 ? ~magnitude : magnitude) ^ UINT64_C(1) << 63;
}

/* For `count` keys within these bounds. Returns false if digits cannot part them. */
static inline bool digit_rule_init(int dims, digit_rule *rule, const key_bounds *bounds, size_t count) {
    double largest = 0x1p-900;
    for (int axis = 0; axis < dims; axis++) largest = MAX(largest, MAX(-bounds->low[axis], bounds->high[axis]));
    rule->scale = ldexp(1, 62 - ilogb(largest));
    uint64_t differing = 0;
    for (int axis = 0; axis < dims; axis++)
        differing |= cell_number(bounds->low[axis], rule->scale) ^ cell_number(bounds->high[axis], rule->scale);
    if (differing == 0) return false;

    int levels = 1;
    while ((levels + 1) * dims <= DIGIT_BITS && levels < DIGIT_BITS / 2 && (size_t)1 << (levels + 1) * dims <= count)
        levels++;
    rule->levels = levels;
    rule->digits = 1U << levels * dims;
    rule->common_levels = __builtin_clzll(differing);
    rule->spread[0] = 0;
    for (int number = 1; number < 1 << levels; number++)
        rule->spread[number] = (uint16_t)(rule->spread[number >> 1] << dims | (number & 1));
    return true;
}

/* Gives each item its digit, and counts it. */
INLINE void assign_digits(int dims, const digit_rule *rule, sort_item *items, size_t count, uint32_t *counts) {
    double scale = rule->scale;
    int common = rule->common_levels, unused = 64 - rule->levels;
    for (size_t i = 0; i < count; i++) {
        sort_item *each = item_at(items, dims, i);
        uint32_t digit = 0;
        for (int axis = 0; axis < dims; axis++)
            digit = digit << 1 | rule->spread[cell_number(each->key[axis], scale) << common >> unused];
        each->digit = digit;
        counts[digit]++;
    }
}

/* Turns each digit's count into the place where its items start. */
INLINE void counts_to_starts(uint32_t *counts, uint32_t digits) {
    for (uint32_t digit = 0, total = 0; digit < digits; digit++) {
        total += counts[digit];
        counts[digit] = total - counts[digit];
    }
}
