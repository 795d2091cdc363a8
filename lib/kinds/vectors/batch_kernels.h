/* The hot loops of a batch scan: products of a page's codes with those of many queries.
 *
 * A code here stands for its bytes times a `step`, which is 1 for a stored code. A full code has a byte for every
 * coordinate of the centred vector, and a step of its own that makes the largest 127. */
#pragma once

#include "kinds/vectors/codes.h"

/* The codes of a page. */
typedef struct page_codes {
    const char *blocks; /* two, as in codes.h; only dot reads their `lost` */
    int size;
    bool is_dot;
    float steps[PAGE_SLOTS];
} page_codes;

typedef struct scaled_code {
    const int8_t *bytes;
    int32_t square, sum; /* of the bytes */
    float step;
    float slack;

    /* Of a query. */
    float threshold;     /* see code_threshold() */
    float length;        /* under dot, at least that of the vector that the code stands for */
    float lost;          /* under dot, as in a code */
    double offset, unit; /* likewise */
} scaled_code;

/* The points of a page that one query has yet to rule out. */
typedef struct survivors {
    uint32_t query;
    slot_set slots;
} survivors;

typedef struct batch_kernels {
    /* Rounds `size` finite numbers, a multiple of 16, to `bytes`. Sets *error to the square of the rounding, and leaves
     * the slack and all after it 0. */
    scaled_code (*quantize)(const float *centred, int size, int8_t *bytes, float *error);

    /* Removes the points that certainly miss their query's threshold, and the entries that this empties. Returns how
     * many are left. */
    size_t (*prune)(const page_codes *page, const scaled_code *queries, survivors *list, size_t count);

    /* About the cycles that prune() takes for an entry and 16 bytes of code. */
    int prune_cost;

    /* With fewer queries, prune() gains too little on stored codes to repay its work for each page. */
    size_t least_group;
} batch_kernels;
