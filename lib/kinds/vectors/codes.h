/* Codes: a vector's leading principal components, rounded to a byte each.
 *
 * The distance between two codes estimates that between their vectors, and less the slack of both it is a lower bound,
 * since a projection never lengthens. Codes are scanned in blocks of 16:
 *
 *     size / 4 lines   4 bytes of each code, so that one instruction takes a step of 16 dot products
 *     a code_tail      what else is known of each
 */
#pragma once

#include "kernels/kernels.h"
#include "kinds/search/page_array.h"

enum { CODES = 16, MAX_CODE_BYTES = 256, CODE_BIAS = 128 /* added to stored bytes */ };

/* On the error of an inner product of codes. This, and 1 more, cover the rounding in the kernels and their callers. */
static const float DOT_MARGIN = 1 + 0x1p-16F;

/* One vector, encoded. */
typedef struct code {
    int8_t bytes[MAX_CODE_BYTES]; /* zero beyond the size, up to a cache line */
    int32_t square, sum;          /* of the bytes */

    union {
        int32_t rank; /* what a score starts from: the square, or 0 for a centre under dot */
        int32_t lost; /* of a point or a query under dot: at least the length that the projection lost */
    };

    float slack; /* the code is no farther than this from the true projection */

    /* Of a query under dot. A point whose code gets the bound b from dots_at_least() is reported no nearer than
     * -(offset + b * unit). A unit of 0 means that the codes bound nothing. */
    double offset, unit;
} code;

typedef struct code_tail {
    union {
        int32_t rank[CODES], lost[CODES];
    };

    int32_t square[CODES];
    float slack[CODES];
} code_tail;

INLINE size_t code_block_bytes(int size) {
    return (size_t)size * CODES + sizeof(code_tail);
}

INLINE char *code_block(const char *blocks, int size, size_t row) {
    return (char *)blocks + row / CODES * code_block_bytes(size);
}

INLINE code_tail *code_tail_of(const char *block, int size) {
    return (code_tail *)(block + (size_t)size * CODES);
}

/* Zeroed blocks for `count` rows, in whole pages; NULL if memory ran out. */
char *code_blocks_new(int size, size_t count);

INLINE size_t code_blocks_bytes(int size, size_t count) {
    return round_up(count, PAGE_SLOTS) / CODES * code_block_bytes(size);
}

/* Returns the tail of the row's block, for the caller to fill in. */
code_tail *code_store_bytes(char *blocks, int size, size_t row, const int8_t *bytes);

void code_store(char *blocks, int size, size_t row, const code *code);
void code_load(const char *blocks, int size, size_t row, code *code);

/* Sets all but the slack from the bytes. */
void code_complete(code *code, int size);

/* Consecutive rows. */
typedef struct run {
    uint32_t first, count;
} run;

/* The rows with the least scores so far. A code's score is a squared distance, less a constant. */
typedef struct candidate_pool {
    buffer memory; /* starts as {0}; free its data */
    int32_t *scores;
    uint32_t *rows;
    size_t count, wanted, room;
    int32_t threshold; /* no higher score is among the wanted */
} candidate_pool;

/* Empties the pool, and makes room for a scan that keeps `wanted` rows. */
znear_status candidate_pool_begin(candidate_pool *pool, size_t wanted);

/* Rows to be scored. */
typedef struct code_scan {
    const char *blocks;
    int size;
    const run *runs;
    size_t run_count;
    const slot_set *left_out; /* for each page, rows to pass over; may be NULL */
} code_scan;

INLINE size_t code_row_bytes(int size) {
    return round_up((size_t)size, CACHE_LINE);
}

typedef struct matrix {
    const float *values;
    size_t row_step, column_step;
} matrix;

typedef struct vector_kernels {
    /* c = a b, where a has m rows and k columns, and b and c have n columns, a multiple of 16, row by row. */
    void (*multiply)(matrix a, const float *b, float *c, size_t m, size_t k, size_t n);

    /* y = (x * weight - mean) * scale, where x lies as in a page. Returns |y|². */
    float (*centre)(const double *x, bool is_single, int width, double weight, const double *mean, double scale,
                    float *y);

    /* Rounds projections to a code's bytes, and returns the squares of the projection and of the rounding. */
    void (*quantize)(const float *projected, int size, int8_t *bytes, float *square, float *error);

    /* Leaves in the pool the wanted rows and perhaps a few more, in no order. */
    void (*scan_codes)(const code_scan *rows, const code *from, candidate_pool *pool);

    /* For these two, the scores fill whole blocks. */
    size_t (*count_within)(const int32_t *scores, size_t count, int32_t threshold);

    /* Adds the scores that are within the pool's threshold, with their places for rows, until the pool is full. Returns
     * the place that it came to. */
    size_t (*collect)(const int32_t *scores, size_t first, size_t end, candidate_pool *pool);

    /* Lowers the threshold, so that the pool keeps the wanted number or up to `spare` more. */
    void (*tighten)(candidate_pool *pool, size_t spare);

    /* Sorts a pool that has hardly more than the wanted number, in quadratic time. Nothing may be added afterwards. */
    void (*order)(candidate_pool *pool);

    /* The row with the least score among the first `count`. */
    uint32_t (*least)(const char *blocks, int size, size_t count, const code *from);

    /* For the two blocks of a page: the rows that may be within `radius`, in units of the code. Unless NULL, `gaps`
     * gets the squared distance of each code. */
    slot_set (*within)(const char *blocks, int size, const code *from, float radius, float *gaps);

    /* The same under dot: the rows whose inner product with the query may be `least` or more, in units of the codes.
     * Unless NULL, `bounds` gets an upper bound on each. */
    slot_set (*dots_at_least)(const char *blocks, int size, const code *from, float least, float *bounds);
} vector_kernels;

/* That of the space, unless the processor lacks its products of bytes. */
isa code_isa(const space *space);

const vector_kernels *vector_kernels_for(const space *space);
