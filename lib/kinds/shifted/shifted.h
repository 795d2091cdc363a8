/* The `shifted` kind: nearest neighbours as predecessor search, in a few Morton orders with fixed shifts.
 *
 * With m the least odd number above the dimension, order i adds i/m of a power of two, the span, to every coordinate.
 * At each cell size up to the span the m grids then lie evenly apart. So an axis parts two near points in at most one
 * order, some order keeps them in one small cell, and there a neighbour in the order is a near point too.
 *
 * Order 0 is a whole `morton`. The others hold just points and ids. */
#pragma once

#include "kinds/morton/morton.h"

typedef struct shifted {
    index_context *context;
    morton *whole;

    /* Fixed by load(), as the span must suit the data. */
    int orders; /* 1 until load() */
    double span;
    double centre[MAX_SHIFTS];
    size_t loaded;
    space spaces[MAX_SHIFTS];
    list lists[MAX_SHIFTS]; /* by order; order 0 is in `whole` */

    size_t out_of_span; /* puts that lay beyond the span */
} shifted;

INLINE int orders_for(int dims) {
    return (dims + 1) | 1;
}

INLINE size_t root_of_order(int order) {
    return order == 0 ? 0 : ZNEAR_MAX_INDEXED_FIELDS + (size_t)order;
}

extern const kind_writer shifted_writer;
