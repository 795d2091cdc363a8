/* The hot loops of residual codes, compiled once per instruction set. */
#include "kernels/kernels.h"
#include "kernels/simd.h"
#include "kinds/vectors/residuals.h"

/* ---- The rotation ---- */

INLINE floats negate_where(floats v, ints sign_bits) {
    return (floats)((ints)v ^ (sign_bits & INT32_MIN));
}

/* The signs are a hash of the place and the turn. */
INLINE floats flip_signs(floats v, int place, int turn) {
    typedef uint32_t hashes __attribute__((vector_size(VECTOR_BYTES)));
    hashes hash = (hashes)(ints_iota() + place + (turn << 16)) * 0x9e3779b1U;
    return negate_where(v, (ints)((hash ^ hash >> 15) * 0x85ebca6bU));
}

/* Replaces each two numbers that are `distance` apart by their sum and their difference, times `scale`. */
INLINE void butterflies(float *vector, int length, int distance, float scale) {
    for (int first = 0; first < length; first += 2 * distance)
        for (int at = first; at < first + distance; at += FLOATS) {
            floats low = *(floats *)(vector + at) * scale;
            floats high = *(floats *)(vector + at + distance) * scale;
            *(floats *)(vector + at) = low + high;
            *(floats *)(vector + at + distance) = low - high;
        }
}

/* Random signs, and then the Walsh-Hadamard transform. The length is a power of two. */
static void scramble(float *vector, int length, int turn) {
    float scale = 1 / sqrtf((float)length);
    for (int at = 0; at < length; at += FLOATS) {
        floats v = flip_signs(*(floats *)(vector + at) * scale, at, turn);
#pragma GCC unroll 4
        for (int distance = 1; distance < FLOATS; distance *= 2)
            v = floats_swap(v, distance) + negate_where(v, (ints_iota() & distance) != 0);
        *(floats *)(vector + at) = v;
    }
    for (int distance = FLOATS; distance < length; distance *= 2) butterflies(vector, length, distance, 1);
}

/* The head and the tail are scrambled in turn. They may hardly overlap, so their halves are mixed in between. */
static void rotate(float *vector, int length) {
    int part = 1 << (31 - __builtin_clz((unsigned)length));
    for (int turn = 0; turn < 4; turn += 2) {
        if (turn > 0 && part < length) butterflies(vector, length / 32 * 32, length / 32 * 16, sqrtf(0.5F));
        scramble(vector, part, turn);
        if (turn > 0 || part < length) scramble(vector + length - part, part, turn + 1);
    }
}

/* ---- Encoding ---- */

INLINE float middle_level(int bits) {
    return (float)((1 << bits) - 1) / 2;
}

/* The levels are spaced as is best for a normal variable. The step that is stored makes estimates unbiased. */
static void encode(residual_format format, const float *residual, char *block, int lane) {
    floats squares = {0};
    for (int at = 0; at < format.length; at += FLOATS)
        squares = floats_muladd(*(const floats *)(residual + at), *(const floats *)(residual + at), squares);
    float square = floats_total(squares);
    float spacing = (format.bits == 4 ? 0.335F : 0.996F) * sqrtf(square / (float)format.length);
    float scale = spacing > 0 ? 1 / spacing : 0;
    float middle = middle_level(format.bits);

    ALIGNED uint8_t levels[ZNEAR_MAX_DIMENSION];
    floats products = {0};
    for (int at = 0; at < format.length; at += FLOATS) {
        floats x = *(const floats *)(residual + at);
        floats level = floats_round(floats_clamp(x * scale + middle, 0, 2 * middle));
        floats_store_bytes(levels + at, level);
        products = floats_muladd(level - middle, x, products);
    }

    size_t fields = 8 / (size_t)format.bits;
    for (size_t line = 0; line < residual_lines(format); line++) {
        uint32_t word = 0;
        for (size_t field = 0; field < fields; field++) {
            uint32_t four;
            memcpy(&four, levels + 4 * (line * fields + field), 4);
            word |= four << field * (size_t)format.bits;
        }
        memcpy(block + 4 * (line * CODES + (size_t)lane), &word, 4);
    }
    float product = floats_total(products);
    listing_tail_of(block, format)->square[lane] = square;
    listing_tail_of(block, format)->step[lane] = product > 0 ? square / product : 0;
}

/* ---- Scanning ---- */

/* A query's offset from a centre, in bytes. A listing's score is base + square - step (weight dot + offset). */
typedef struct cell_query {
    float base, weight, offset;
    ALIGNED int8_t bytes[ZNEAR_MAX_DIMENSION];
} cell_query;

INLINE void subtract_centre(int bits, int length, const rotated_query *from, const float *centre, cell_query *query) {
    const float range = 4;              /* of a byte, in standard deviations of a coordinate */
    const float rounding = 1.0F / 3;    /* the deviation of a code's error, in steps */
    const float float_error = 0x1p-20F; /* of a rotated vector, as a share of its length */

    floats squares = {0};
    for (int at = 0; at < length; at += FLOATS) {
        floats offset = *(const floats *)(from->vector + at) - *(const floats *)(centre + at);
        squares = floats_muladd(offset, offset, squares);
    }
    float square = floats_total(squares);
    float gap = sqrtf(square);
    float unit = MAX(gap, 0x1p-60F) * (range / INT8_MAX / sqrtf((float)length));

    floats sums = {0};
    for (int at = 0; at < length; at += FLOATS) {
        floats offset = *(const floats *)(from->vector + at) - *(const floats *)(centre + at);
        floats rounded = floats_round(floats_clamp(offset * (1 / unit), -INT8_MAX, INT8_MAX));
        floats_store_bytes(query->bytes + at, rounded);
        sums += rounded;
    }
    float blur = float_error * from->length;
    query->base = square - 8 * blur * (gap + blur);
    query->weight = 2 * unit;
    query->offset = 2 * (from->deviations * rounding * gap - unit * middle_level(bits) * floats_total(sums));
}

/* The dot products of the query's bytes with the levels of a vector's worth of codes. A field is masked where it lies
 * in its nibble, and its sum is shifted down at the end. */
INLINE ints dot_levels(int bits, size_t lines, const char *codes, const int8_t *bytes, const char *ahead) {
    int fields = 8 / bits;
    ints sums[8] = {0};
    for (size_t line = 0; line < lines; line++) {
        ints low = *(const ints *)(codes + line * 4 * CODES);
        ints high = low >> 4;
        prefetch(ahead + line * 4 * CODES);
#pragma GCC unroll 8
        for (int field = 0; field < fields; field++) {
            int32_t four;
            memcpy(&four, bytes + 4 * (line * (size_t)fields + (size_t)field), 4);
            int32_t mask = (((1 << bits) - 1) << field * bits % 4) * 0x01010101;
            sums[field] = ints_dot4_nibbles(sums[field], (field * bits < 4 ? low : high) & mask, ints_all(four));
        }
    }
    ints total = {0};
#pragma GCC unroll 8
    for (int field = 0; field < fields; field++) total += sums[field] >> field * bits % 4;
    return total;
}

INLINE void scan_cell_of(int bits, const cell_scan *scan, const rotated_query *from) {
    residual_format format = {scan->format.length, bits};
    size_t centre_bytes = (size_t)format.length * sizeof(float);
    ptrdiff_t ahead = scan->next_cell - scan->cell;
    prefetch_bytes(scan->next_cell, centre_bytes);
    cell_query query;
    subtract_centre(bits, format.length, from, (const float *)scan->cell, &query);

    cell_scan out = *scan;
    const char *block = scan->cell + centre_bytes;
    for (size_t first = 0; first < out.blocks * CODES; first += CODES, block += residual_block_bytes(format)) {
        const listing_tail *tail = listing_tail_of(block, format);
        out.tails[first / CODES] = tail;
        prefetch_bytes((const char *)tail + ahead, sizeof *tail);
        for (ptrdiff_t lane = 0; lane < CODES; lane += FLOATS) {
            ints dots = dot_levels(bits, residual_lines(format), block + 4 * lane, query.bytes, block + ahead);
            floats along = floats_muladd(__builtin_convertvector(dots, floats), floats_all(query.weight),
                                         floats_all(query.offset));
            ints score = (ints)floats_muladd(-*(const floats *)(tail->step + lane), along,
                                             *(const floats *)(tail->square + lane) + query.base);
            *(ints *)(out.scores + first + lane) = score ^ (score >> 31 & INT32_MAX);
        }
    }
}

static void scan_cell(const cell_scan *scan, const rotated_query *from) {
    switch (scan->format.bits) {
    case 1: return scan_cell_of(1, scan, from);
    case 2: return scan_cell_of(2, scan, from);
    default: return scan_cell_of(4, scan, from);
    }
}

const residual_kernels PER_ISA(residual_kernel_table) = {rotate, encode, scan_cell};
