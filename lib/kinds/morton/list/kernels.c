#include "kinds/morton/list/kernels.h"

#include "kernels/simd.h"

typedef uint32_t unsigned_ints __attribute__((vector_size(VECTOR_BYTES), aligned(4), may_alias));

INLINE ints ints_shift_left(ints v, ints by) {
    return (ints)((unsigned_ints)v << (unsigned_ints)by);
}

/* A bit for each negative lane. */
INLINE uint32_t ints_negative(ints v) {
#if defined(__AVX512F__)
    return _mm512_movepi32_mask((__m512i)v);
#elif defined(__AVX2__)
    return (uint32_t)_mm256_movemask_ps((__m256)v);
#else
    return ints_at_most(v, ints_all(-1));
#endif
}

INLINE ints heights_at(const boundary *boundaries, int first) {
    return (ints)(*(const unsigned_ints *)(boundaries + first) >> (NODE_SIZE - 1));
}

/* The boundaries form a binary tree with the highest at its root. An entry lies to the right of its own boundary, and
 * of those that the entry before it lies to the right of, if they are higher. */
static void index_heights(boundary *boundaries, int count) {
    ints heights[NODE_SIZE / FLOATS];
    for (int first = 0; first < NODE_SIZE; first += FLOATS) heights[first / FLOATS] = heights_at(boundaries, first);
    uint32_t passed = 0;
    boundaries[0].right_of = 0;
    for (int entry = 1; entry < count; entry++) {
        uint32_t no_higher = 0;
        for (int first = 0; first < NODE_SIZE; first += FLOATS)
            no_higher |= ints_at_most(heights[first / FLOATS], ints_all(boundaries[entry].height)) << first;
        passed = (passed & ~no_higher) | 1U << entry;
        boundaries[entry].right_of = passed >> 1;
    }
}

/* ---- A position's bits at any heights ---- */

/* A coordinate as the bits that the order reads. */
typedef struct axis_bits {
    int32_t low, high; /* the halves of its mantissa */
    int32_t rank;      /* of the lowest bit of that */
    int32_t negative;  /* the order then reads every bit flipped */
} axis_bits;

typedef struct position_bits {
    axis_bits tie, axes[MAX_DIMS];
} position_bits;

INLINE void read_bits(int dims, const position *at, position_bits *bits) {
    const uint64_t implicit = UINT64_C(1) << MANTISSA_BITS;
    bits->tie = (axis_bits){(int32_t)at->tie, (int32_t)(at->tie >> 32)};
    for (int axis = 0; axis < dims; axis++) {
        uint64_t word = bits_of(at->key[axis]);
        uint64_t mantissa = (word & (implicit - 1)) | (word << 1 >= 2 * implicit ? implicit : 0);
        bits->axes[axis] =
            (axis_bits){(int32_t)mantissa, (int32_t)(mantissa >> 32), least_rank(word), (int32_t)(word >> 63)};
    }
}

INLINE ints ints_select(ints where, ints yes, ints no) {
    return (yes & where) | (no & ~where);
}

/* A bit for each of some heights at which the position's bit is set. */
INLINE uint32_t bits_at(int dims, const position_bits *bits, ints heights) {
    ints rank = heights >> AXIS_BITS;
    ints axis_code = (heights & (MAX_DIMS - 1)) | (heights < LOWEST_KEY_HEIGHT);
    ints low = ints_all(bits->tie.low), high = ints_all(bits->tie.high), shift = rank, flip = ints_all(0);
    for (int axis = 0; axis < dims; axis++) {
        ints here = axis_code == MAX_DIMS - 1 - axis;
        low = ints_select(here, ints_all(bits->axes[axis].low), low);
        high = ints_select(here, ints_all(bits->axes[axis].high), high);
        shift = ints_select(here, rank - bits->axes[axis].rank, shift);
        flip = ints_select(here, ints_all(bits->axes[axis].negative), flip);
    }
    ints word = (low & (shift >> 5 == 0)) | (high & (shift >> 5 == 1));
    ints bit = (word >> (shift & 31) ^ flip ^ (rank == SIGN_RANK)) & 1;
    return ints_at_most(ints_all(1), bit);
}

__attribute__((noinline)) static uint32_t passed_at_any_height(int dims, const boundary *boundaries,
                                                               const position *at) {
    position_bits bits;
    uint32_t passed = 0;
    read_bits(dims, at, &bits);
    for (int first = 0; first < NODE_SIZE; first += FLOATS)
        passed |= bits_at(dims, &bits, heights_at(boundaries, first)) << first;
    return passed;
}

/* ---- Its leading bits, which decide at nearly every node ---- */

/* A key in fixed point, with 31 bits for its largest coordinate. Negative coordinates are flipped, as the order reads
 * them, so the sign bit is also the bit at all higher ranks. */
typedef struct leading_bits {
    ints words;        /* the last lane has the first axis, as heights count the axes down */
    int32_t sign_rank; /* of the words' sign bit */
} leading_bits;

INLINE leading_bits read_leading_bits(int dims, const position *at) {
    enum { LEAST_EXPONENT = 64, BIAS = 1023 }; /* The first keeps the scale finite. */

    uint64_t largest = (uint64_t)LEAST_EXPONENT << (MANTISSA_BITS + 1);
    for (int axis = 0; axis < dims; axis++) largest = MAX(largest, bits_of(at->key[axis]) << 1);
    int exponent = (int)(largest >> (MANTISSA_BITS + 1));
    double scale = double_of((uint64_t)(2 * BIAS + 30 - exponent) << MANTISSA_BITS);
    leading_bits bits = {.sign_rank = TIE_RANKS + exponent + MANTISSA_BITS + 1};
    for (int axis = 0; axis < MIN(dims, FLOATS); axis++) {
        int32_t word = (int32_t)(at->key[axis] * scale) - (int32_t)(bits_of(at->key[axis]) >> 63);
        bits.words = ints_select(ints_iota() == FLOATS - 1 - axis, ints_all(word), bits.words);
    }
    return bits;
}

/* A bit for each boundary at whose height the position's bit is set. */
INLINE uint32_t boundaries_passed(int dims, const block *node, const position *at, const leading_bits *bits) {
    const boundary *boundaries = links_of(node, dims)->boundaries;
    uint32_t passed = 0, too_low = 0;
    for (int first = 0; first < NODE_SIZE; first += FLOATS) {
        ints heights = heights_at(boundaries, first), rank = heights >> AXIS_BITS;
        ints shift = ints_min(rank - (bits->sign_rank - 31), ints_all(31));
        ints word = (ints)floats_permute((floats)bits->words, heights) ^ (rank == SIGN_RANK);
        passed |= ints_negative(ints_shift_left(word, ~shift & 31)) << first;
        too_low |= ints_negative(shift) << first;
    }
    if (UNLIKELY(dims > FLOATS || (too_low & low_bits(node->count)) > 1))
        return passed_at_any_height(dims, boundaries, at);
    return passed;
}

/* ---- Descents ---- */

/* The last entry that lies to the right of no boundary that the position does not. */
INLINE int entry_for(int dims, const block *node, const position *at, const leading_bits *bits) {
    const boundary *boundaries = links_of(node, dims)->boundaries;
    uint32_t not_passed = ~boundaries_passed(dims, node, at, bits) >> 1 & low_bits(NODE_SIZE - 1), fitting = 0;
    for (int first = 0; first < NODE_SIZE; first += FLOATS)
        fitting |= ints_negative((*(const ints *)(boundaries + first) & (int32_t)not_passed) - 1) << first;
    return 31 - __builtin_clz(fitting & low_bits(node->count));
}

/* A node's header, links and boundaries, or a leaf's header and codes. It does not branch. */
INLINE void prefetch_child(int dims, const block *child, bool leaf) {
    uintptr_t rest = leaf ? (uintptr_t)child : (uintptr_t)links_of(child, dims);
    prefetch(child);
    prefetch_address(rest + CACHE_LINE);
    prefetch_address(rest + (leaf ? 2 * CACHE_LINE : 0));
    prefetch_address(rest + offsetof(node_links, boundaries));
}

INLINE void descend_dims(int dims, const block *node, const position *at, path *path) {
    leading_bits bits = read_leading_bits(dims, at);
    for (int step = 0;; step++) {
        int entry = entry_for(dims, node, at, &bits);
        block *child = links_of(node, dims)->child[entry];
        path->nodes[step] = (block *)node;
        path->entries[step] = entry;
        prefetch_child(dims, child, node->leaves >> entry & 1);
        prefetch_totals(dims, node);
        if (node->leaves >> entry & 1) {
            path->leaf = child;
            path->depth = step + 1;
            return;
        }
        node = child;
    }
}

static void descend(int dims, const block *root, const position *at, path *path) {
    WITH_DIMS(dims, descend_dims, root, at, path);
}

INLINE void descend_many_dims(int dims, const block *root, const position *const *at, int count, path_end *ends) {
    leading_bits bits[MOST_DESCENTS];
    int going[MOST_DESCENTS];
    for (int i = 0; i < count; i++) {
        bits[i] = read_leading_bits(dims, at[i]);
        ends[i] = (path_end){(block *)root, root};
        going[i] = i;
    }
    for (int left = count; left > 0;) {
        int turns = left;
        left = 0;
        for (int turn = 0; turn < turns; turn++) {
            int i = going[turn];
            const block *node = ends[i].leaf;
            int entry = entry_for(dims, node, at[i], &bits[i]);
            bool arrives = node->leaves >> entry & 1;
            ends[i] = (path_end){links_of(node, dims)->child[entry], node, ends[i].parent};
            prefetch_child(dims, ends[i].leaf, arrives);
            going[left] = i;
            left += !arrives;
        }
    }
}

static void descend_many(int dims, const block *root, const position *const *at, int count, path_end *ends) {
    WITH_DIMS(dims, descend_many_dims, root, at, count, ends);
}

const list_kernels PER_ISA(list_kernel_table) = {descend, descend_many, index_heights};
