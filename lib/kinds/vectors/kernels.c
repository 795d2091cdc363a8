/* The hot loops of the vector kinds, compiled once per instruction set. */
#include "kernels/kernels.h"

#include "kernels/simd.h"
#include "kinds/vectors/codes.h"

enum { BLOCK_VECTORS = CODES / FLOATS };

/* ---- Encoding ---- */

INLINE void multiply_tile(int rows, int vectors, matrix a, const float *b, float *c, size_t k, size_t n) {
    floats sums[4][4] = {0};
    for (size_t inner = 0; inner < k; inner++) {
#pragma GCC unroll 4
        for (int row = 0; row < rows; row++) {
            floats x = floats_all(a.values[row * a.row_step + inner * a.column_step]);
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++)
                sums[row][v] = floats_muladd(x, ((const floats *)(b + inner * n))[v], sums[row][v]);
        }
    }
#pragma GCC unroll 4
    for (int row = 0; row < rows; row++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) ((floats *)(c + row * n))[v] = sums[row][v];
}

INLINE void multiply_columns(int vectors, matrix a, const float *b, float *c, size_t m, size_t k, size_t n) {
    enum { ROWS = FLOATS == 16 ? 4 : 2 }; /* as many as the registers hold */

    size_t row = 0;
    for (; row + ROWS <= m; row += ROWS, a.values += ROWS * a.row_step)
        multiply_tile(ROWS, vectors, a, b, c + row * n, k, n);
    for (; row < m; row++, a.values += a.row_step) multiply_tile(1, vectors, a, b, c + row * n, k, n);
}

static void multiply(matrix a, const float *b, float *c, size_t m, size_t k, size_t n) {
    size_t column = 0;
    for (; column + 4 * (size_t)FLOATS <= n; column += 4 * (size_t)FLOATS)
        multiply_columns(4, a, b + column, c + column, m, k, n);
    for (; column < n; column += CODES) multiply_columns(BLOCK_VECTORS, a, b + column, c + column, m, k, n);
}

static float centre(const double *x, bool is_single, int width, double weight, const double *mean, double scale,
                    float *y) {
    int axis = 0;
    for (; axis + DOUBLES <= width; axis += DOUBLES) {
        doubles given = is_single ? doubles_of_floats((const single *)x + axis) : *(const doubles *)(x + axis);
        doubles centred = (given * weight - *(const doubles *)(mean + axis)) * scale;
        *(half_floats *)(y + axis) = __builtin_convertvector(centred, half_floats);
    }
    for (; axis < width; axis++)
        y[axis] = (float)((stored_coordinate(is_single, x, axis) * weight - mean[axis]) * scale);
    floats squares = {0};
    for (axis = 0; axis + FLOATS <= width; axis += FLOATS)
        squares = floats_muladd(*(const floats *)(y + axis), *(const floats *)(y + axis), squares);
    float square = floats_total(squares);
    for (; axis < width; axis++) square += y[axis] * y[axis];
    return square;
}

static void quantize(const float *projected, int size, int8_t *bytes, float *square, float *error) {
    floats squares = {0}, errors = {0};
    for (int at = 0; at < size; at += FLOATS) {
        floats x = *(const floats *)(projected + at);
        floats rounded = floats_round(floats_clamp(x, -INT8_MAX, INT8_MAX));
        floats_store_bytes(bytes + at, rounded);
        squares = floats_muladd(x, x, squares);
        errors = floats_muladd(x - rounded, x - rounded, errors);
    }
    *square = floats_total(squares);
    *error = floats_total(errors);
}

/* ---- Scoring ---- */

typedef struct block_ints {
    ints lanes[BLOCK_VECTORS];
} block_ints;

/* Each of a block's `numbers`, less twice its code's dot product with `from`. */
INLINE block_ints score_block(const char *block, int size, const code *from, const int32_t *numbers) {
    enum { CHAINS = 4 / BLOCK_VECTORS }; /* independent sums, to hide the latency */

    ints sums[CHAINS][BLOCK_VECTORS] = {0};
    for (ptrdiff_t at = 0; at < size; at += CODES)
#pragma GCC unroll 4
        for (ptrdiff_t line = 0; line < 4; line++) {
            int32_t four;
            memcpy(&four, from->bytes + at + 4 * line, 4);
            const ints *stored = (const ints *)(block + (at + 4 * line) * CODES);
#pragma GCC unroll 4
            for (int v = 0; v < BLOCK_VECTORS; v++)
                sums[line % CHAINS][v] = ints_dot4(sums[line % CHAINS][v], stored[v], ints_all(four));
        }
    block_ints scores;
    for (int v = 0; v < BLOCK_VECTORS; v++) {
        ints dot = ints_all(-DOT4_BIAS * from->sum);
        for (int chain = 0; chain < CHAINS; chain++) dot += sums[chain][v];
        scores.lanes[v] = ((const ints *)numbers)[v] - 2 * dot;
    }
    return scores;
}

INLINE size_t count_at_most(const int32_t *scores, size_t count, int32_t threshold) {
    size_t found = 0;
    for (size_t at = 0; at < count; at += FLOATS)
        found += (size_t)__builtin_popcount(ints_at_most(*(const ints *)(scores + at), ints_all(threshold)));
    return found;
}

static size_t count_within(const int32_t *scores, size_t count, int32_t threshold) {
    return count_at_most(scores, count, threshold);
}

INLINE size_t keep_lanes(candidate_pool *pool, size_t count, ints scores, ints rows, uint32_t lanes) {
    ints_compress(pool->scores + count, scores, lanes);
    ints_compress(pool->rows + count, rows, lanes);
    return count + (size_t)__builtin_popcount(lanes);
}

static size_t collect(const int32_t *scores, size_t first, size_t end, candidate_pool *pool) {
    ints threshold = ints_all(pool->threshold);
    size_t count = pool->count;
    for (; first < end && count <= pool->room; first += FLOATS) {
        ints some = *(const ints *)(scores + first);
        uint32_t lanes = ints_at_most(some, threshold);
        if (lanes != 0) count = keep_lanes(pool, count, some, ints_iota() + (int32_t)first, lanes);
    }
    pool->count = count;
    return first;
}

/* Finds by bisection a threshold that keeps the wanted number, or up to `spare` more. Of many equal scores the first
 * are kept. */
static void tighten(candidate_pool *pool, size_t spare) {
    size_t count = pool->count, kept = 0, ties = count;
    if (count <= pool->wanted + spare) return;
    *(ints *)(pool->scores + count) = ints_all(INT32_MAX);
    ints least = ints_all(INT32_MAX), negated_most = least;
    for (size_t at = 0; at < count; at += FLOATS) {
        ints scores = *(const ints *)(pool->scores + at), padding = scores == INT32_MAX;
        least = ints_min(least, scores);
        negated_most = ints_min(negated_most, (-scores & ~padding) | (scores & padding));
    }
    int64_t low = (int64_t)ints_least(least)[0] - 1, high = -(int64_t)ints_least(negated_most)[0];
    size_t below = 0; /* at most `low`: too few */
    while (count > pool->wanted + spare && high - low > 1) {
        int64_t middle = (low + high) / 2;
        size_t found = count_at_most(pool->scores, pool->count, (int32_t)middle);
        if (found >= pool->wanted) {
            high = middle;
            count = found;
        } else {
            low = middle;
            below = found;
        }
    }
    if (count > pool->wanted + spare) ties = pool->wanted + spare - below;
    for (size_t at = 0; at < pool->count; at += FLOATS) {
        ints scores = *(const ints *)(pool->scores + at);
        uint32_t lanes = ints_at_most(scores, ints_all((int32_t)high));
        if (UNLIKELY(count > pool->wanted + spare))
            for (uint32_t equal = lanes & ints_at_most(ints_all((int32_t)high), scores); equal != 0; ties -= ties > 0)
                lanes &= ~((uint32_t)(ties == 0) << pop_bit(&equal));
        kept = keep_lanes(pool, kept, scores, *(const ints *)(pool->rows + at), lanes);
    }
    pool->count = kept;
    pool->threshold = (int32_t)high - (count > pool->wanted + spare);
}

INLINE void scan_run(bool masked, int size, const code_scan *rows, run run, const code *from, candidate_pool *pool) {
    size_t end = (size_t)run.first + run.count, count = pool->count;
    ints threshold = ints_all(pool->threshold);
    uint32_t lanes = ~low_bits((int)(run.first % CODES));
    for (size_t first = (size_t)run.first / CODES * CODES; first < end; first += CODES, lanes = UINT32_MAX) {
        lanes &= low_bits((int)MIN(end - first, CODES));
        if (masked) {
            lanes &= ~(rows->left_out[first / PAGE_SLOTS] >> first % PAGE_SLOTS);
            if (lanes == 0) continue;
        }
        const char *block = code_block(rows->blocks, size, first);
        block_ints scores = score_block(block, size, from, code_tail_of(block, size)->rank);
        for (int v = 0; v < BLOCK_VECTORS; v++)
            count = keep_lanes(pool, count, scores.lanes[v], ints_iota() + (int32_t)(first + (size_t)v * FLOATS),
                               lanes >> v * FLOATS & ints_at_most(scores.lanes[v], threshold));
        if (UNLIKELY(count > pool->room)) {
            pool->count = count;
            tighten(pool, pool->wanted / 2);
            count = pool->count;
            threshold = ints_all(pool->threshold);
        }
    }
    pool->count = count;
}

INLINE void scan_runs(bool masked, int size, const code_scan *rows, const code *from, candidate_pool *pool) {
    for (size_t i = 0; i < rows->run_count; i++) {
        if (i + 1 < rows->run_count && !masked)
            prefetch_bytes(code_block(rows->blocks, size, rows->runs[i + 1].first), 2 * code_block_bytes(size));
        scan_run(masked, size, rows, rows->runs[i], from, pool);
    }
}

static void scan_codes(const code_scan *rows, const code *from, candidate_pool *pool) {
    if (rows->left_out != NULL)
        scan_runs(true, rows->size, rows, from, pool);
    else if (rows->size == 64)
        scan_runs(false, 64, rows, from, pool);
    else
        scan_runs(false, rows->size, rows, from, pool);
    tighten(pool, pool->wanted / 16);
}

/* Each row's place is the number that come before it. */
static void order(candidate_pool *pool) {
    size_t count = pool->count;
    int32_t *scores = pool->scores, *sorted_scores = scores + count + FLOATS;
    uint32_t *sorted_rows = pool->rows + count;
    *(ints *)(scores + count) = ints_all(INT32_MAX);
    for (size_t i = 0; i < count; i++) sorted_scores[i] = INT32_MAX;
    for (size_t i = 0; i < count; i++) {
        size_t place = count_at_most(scores, count, scores[i] - 1);
        while (UNLIKELY(sorted_scores[place] != INT32_MAX)) place++;
        sorted_scores[place] = scores[i];
        sorted_rows[place] = pool->rows[i];
    }
    pool->scores = sorted_scores;
    pool->rows = sorted_rows;
}

static uint32_t least(const char *blocks, int size, size_t count, const code *from) {
    ints best = ints_all(INT32_MAX), best_rows = {0};
    for (size_t first = 0; first < count; first += CODES) {
        const char *block = code_block(blocks, size, first);
        block_ints scores = score_block(block, size, from, code_tail_of(block, size)->rank);
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            ints rows = ints_iota() + (int32_t)(first + (size_t)v * FLOATS);
            ints better = (scores.lanes[v] < best) & (rows < (int32_t)count);
            best ^= (best ^ scores.lanes[v]) & better;
            best_rows ^= (best_rows ^ rows) & better;
        }
    }
    return (uint32_t)ints_least(best_rows | ((best != ints_least(best)) & INT32_MAX))[0];
}

static slot_set within(const char *blocks, int size, const code *from, float radius, float *gaps) {
    slot_set near = 0;
    for (int first = 0; first < PAGE_SLOTS; first += CODES) {
        const char *block = code_block(blocks, size, (size_t)first);
        const code_tail *tail = code_tail_of(block, size);
        block_ints scores = score_block(block, size, from, tail->square);
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            floats square = __builtin_convertvector(scores.lanes[v] + from->square, floats);
            floats allowed = ((const floats *)tail->slack)[v] + (radius + from->slack);
            near |= floats_at_most(square, allowed * allowed) << (first + v * FLOATS);
            if (gaps != NULL) ((floats *)(gaps + first))[v] = square;
        }
    }
    return near;
}

/* Let a and b be the codes of the query and of a point, and r and p their true projections. By Cauchy-Schwarz,
 *
 *     r.p  =  a.b + r.(p - b) + (r - a).b  <=  a.b + (|a| + slack of a) (slack of b) + (slack of a) |b|
 *
 * and the parts that the projection lost add at most the product of their lengths. */
static slot_set dots_at_least(const char *blocks, int size, const code *from, float least, float *bounds) {
    static const ALIGNED int32_t zeros[CODES];
    float length = sqrtf((float)from->square) + from->slack;
    slot_set near = 0;
    for (int first = 0; first < PAGE_SLOTS; first += CODES) {
        const char *block = code_block(blocks, size, (size_t)first);
        const code_tail *tail = code_tail_of(block, size);
        block_ints scores = score_block(block, size, from, zeros);
        for (int v = 0; v < BLOCK_VECTORS; v++) {
            floats dot = __builtin_convertvector(scores.lanes[v], floats) * -0.5F;
            floats square = __builtin_convertvector(((const ints *)tail->square)[v], floats);
            floats lost = __builtin_convertvector(((const ints *)tail->lost)[v], floats);
            floats error = ((const floats *)tail->slack)[v] * length + floats_sqrt(square) * from->slack;
            floats bound = dot + ((error + lost * (float)from->lost) * DOT_MARGIN + 1);
            near |= floats_at_most(floats_all(least), bound) << (first + v * FLOATS);
            if (bounds != NULL) ((floats *)(bounds + first))[v] = bound;
        }
    }
    return near;
}

const vector_kernels PER_ISA(vector_kernel_table) = {multiply, centre, quantize, scan_codes, count_within, collect,
                                                     tighten,  order,  least,    within,     dots_at_least};
