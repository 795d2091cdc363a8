/* Codes: a vector's leading principal components, rounded to a byte each.
 *
 * The distance between two codes estimates that between their vectors, and less the slack of both it is a lower bound,
 * since a projection never lengthens. Codes are scanned in blocks of 16:
 *
 *     size / 4 lines   4 bytes of each code, so that one instruction takes a step of 16 dot products
 *     a code_tail      what else is known of each
 */
#pragma once

#include "kinds/search/page_array.h"

enum { CODES = 16, MAX_CODE_BYTES = 256, CODE_BIAS = 128 /* added to stored bytes */ };

/* One vector, encoded. */
typedef struct code {
    int8_t bytes[MAX_CODE_BYTES]; /* zero beyond the size, up to a cache line */
    int32_t square, sum;          /* of the bytes */
    int32_t rank;                 /* the square, and a share of what the projection lost */
    float slack;                  /* the code is no farther than this from the true projection */
} code;

typedef struct code_tail {
    int32_t rank[CODES], square[CODES];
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

void code_store(char *blocks, int size, size_t row, const code *code);
void code_load(const char *blocks, int size, size_t row, code *code);

/* Sets all but the slack from the bytes. */
void code_complete(code *code, int size, double lost_square);

/* Consecutive rows. */
typedef struct run {
    uint32_t first, count;
} run;

/* The rows with the least scores so far. A score is a squared distance between codes, less a constant. */
typedef struct candidate_pool {
    buffer memory; /* starts as {0}; free its data */
    int32_t *scores;
    uint32_t *rows;
    size_t count, wanted, room;
    int32_t threshold; /* no higher score is among the wanted */
    size_t scored;
} candidate_pool;

/* Empties the pool, and makes room for a scan that keeps `wanted` rows. */
znear_status candidate_pool_begin(candidate_pool *pool, size_t wanted);

/* Rows to be scored. */
typedef struct code_scan {
    const char *blocks;
    int size;
    const run *runs;
    size_t run_count;
    const uint8_t *by_row;    /* the same codes a row at a time, if runs are single rows; else NULL */
    const int32_t *ranks;     /* the rank of each code in `by_row` */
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

    /* Puts a pool that scan_codes() has filled in order of score, in quadratic time. */
    void (*order)(candidate_pool *pool);

    /* The row with the least score among the first `count`. */
    uint32_t (*least)(const char *blocks, int size, size_t count, const code *from);

    /* For the two blocks of a page: the rows that may be within `radius`, in units of the code. Unless NULL, `gaps`
     * gets the squared distance of each code. */
    slot_set (*within)(const char *blocks, int size, const code *from, float radius, float *gaps);
} vector_kernels;

const vector_kernels *vector_kernels_for(const space *space);
