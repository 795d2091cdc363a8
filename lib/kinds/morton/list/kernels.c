/* The descent of seek.h, compiled once per instruction set. */
#include "kernels/simd.h"
#include "kinds/morton/list/seek.h"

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

/* The last entry that lies to the right of no boundary that the position does not. */
INLINE int entry_for(int dims, const block *node, const position_bits *bits) {
    const node_links *links = links_of(node, dims);
    uint32_t passed = 0, fitting = 0;
    for (int first = 0; first < NODE_SIZE; first += FLOATS) {
        ints heights = *(const ints *)(links->boundaries + first) >> (NODE_SIZE - 1) & (int32_t)low_bits(HEIGHT_BITS);
        passed |= bits_at(dims, bits, heights) << first;
    }
    for (int first = 0; first < NODE_SIZE; first += FLOATS) {
        ints lacking = *(const ints *)(links->boundaries + first) & (int32_t)(~passed >> 1 & low_bits(NODE_SIZE - 1));
        fitting |= ints_at_most(lacking, ints_all(0)) << first;
    }
    return 31 - __builtin_clz(fitting & low_bits(node->count));
}

/* What a descent reads of a block, which may be of either sort. */
INLINE void prefetch_child(int dims, const block *child, bool leaf) {
    if (leaf) return prefetch_bytes(child, block_header_bytes(dims));
    prefetch(child);
    prefetch_bytes(links_of(child, dims), offsetof(node_links, size));
}

INLINE void descend_dims(int dims, const block *node, const position *at, path *path) {
    position_bits bits;
    read_bits(dims, at, &bits);
    for (int step = 0;; step++) {
        int entry = entry_for(dims, node, &bits);
        block *child = links_of(node, dims)->child[entry];
        path->nodes[step] = (block *)node;
        path->entries[step] = entry;
        if (node->leaves >> entry & 1) {
            prefetch_bytes(child, 4 * (size_t)CACHE_LINE);
            prefetch_bytes(links_of(node, dims)->size, sizeof(node_links) - offsetof(node_links, size));
            path->leaf = child;
            path->depth = step + 1;
            return;
        }
        prefetch_child(dims, child, false);
        node = child;
    }
}

static void descend(int dims, const block *root, const position *at, path *path) {
    WITH_DIMS(dims, descend_dims, root, at, path);
}

INLINE void descend_many_dims(int dims, const block *root, const position *const *at, int count, const block **blocks) {
    enum { MOST = 64 };

    position_bits bits[MOST];
    int going[MOST];
    for (int i = 0; i < count; i++) {
        read_bits(dims, at[i], &bits[i]);
        blocks[i] = root;
        going[i] = i;
    }
    for (int left = count; left > 0;) {
        int turns = left;
        left = 0;
        for (int turn = 0; turn < turns; turn++) {
            int i = going[turn];
            const block *node = blocks[i];
            int entry = entry_for(dims, node, &bits[i]);
            bool ends = node->leaves >> entry & 1;
            blocks[i] = links_of(node, dims)->child[entry];
            if (node->lane <= 3) prefetch_child(dims, blocks[i], ends);
            going[left] = i;
            left += !ends;
        }
    }
}

static void descend_many(int dims, const block *root, const position *const *at, int count, const block **leaves) {
    WITH_DIMS(dims, descend_many_dims, root, at, count, leaves);
}

const list_kernels PER_ISA(list_kernel_table) = {descend, descend_many};
