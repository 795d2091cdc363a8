/* The blocks of the skip list.
 *
 *   lane 2   [ .               .              . ]   nodes: up to 16 entries, each with a down link, the boundary
 *   lane 1   [ .   .   .   . ] [ .   .   . ]  |     where it begins, and the box, size and summaries of its span
 *   lane 0   [ ] [ ] [ ] [ ]   [ ] [ ] [ ]   [ ]    leaves: up to 32 points, in no order among themselves
 *
 * The leaves cover Morton order from end to end. A link skips the lanes in which its block would stand alone, so sparse
 * regions are few steps from the top however dense others are. The step from a block to its neighbour goes through the
 * lane above, since a sideways link would make the copy of one block a copy of the whole lane.
 *
 * Invariant: a block's own box is exactly that of the keys below it. What searches read is a compact stand-in, relative
 * to the block's origin so that no precision is spent on where the data lies. A node holds its children's boxes as
 * floats, rounded outward. A leaf holds its keys as 16-bit codes, each within `error` of the truth. Both are stored
 * one array per axis, so that one instruction measures 16 of them. */
#pragma once

#include "records/summary.h"

enum { LEAF_SIZE = PAGE_SLOTS, NODE_SIZE = GROUP_SIZE };

/* Above BALANCED_LANE a node gains entries only by splits in the lane below, and those are near the middle. So each
 * further lane takes four times the splits of the last. */
enum { BALANCED_LANE = 12, MAX_LANES = BALANCED_LANE + 32 };

/* Searches in single precision are safe from overflow among magnitudes below this. */
#define ORDINARY_LIMIT 0x1p50

typedef struct block {
    object object;
    uint8_t lane, count;

    union {
        int16_t exponent; /* node: its floats count units of 2^exponent */
        int16_t room;     /* leaf: the rows that its page has memory for */
    };

    uint32_t number; /* leaf: its name in the directory, which copies share */

    union {
        struct {
            float step;  /* leaf: a key is about origin + step * code ... */
            float error; /* ... and off by at most this on each axis; huge if codes cannot express the leaf */
        };

        struct {
            uint16_t leaves; /* node: a bit for each entry that leads to a leaf */
            bool from_zero;  /* the origin is zero */
            bool ordinary;   /* the exponent is 0 and the origin within ORDINARY_LIMIT */
        };
    };

    double frame[]; /* the origin, the box's low corner, its high corner */
} block;

INLINE double *block_origin(const block *block) {
    return (double *)block->frame;
}

INLINE double *block_low(const block *block, int dims) {
    return block_origin(block) + dims;
}

INLINE double *block_high(const block *block, int dims) {
    return block_low(block, dims) + dims;
}

INLINE size_t block_header_bytes(int dims) {
    return round_up(sizeof(block) + sizeof(double) * 3 * dims, CACHE_LINE);
}

/* ---- A leaf is a header, the codes, and a page ---- */

INLINE int16_t *leaf_codes(const block *leaf, int dims, int axis) {
    return (int16_t *)((char *)leaf + block_header_bytes(dims)) + (ptrdiff_t)axis * LEAF_SIZE;
}

INLINE size_t leaf_page_offset(int dims) {
    return block_header_bytes(dims) + sizeof(int16_t) * LEAF_SIZE * dims;
}

INLINE page *leaf_page(const block *leaf, int dims) {
    return (page *)((char *)leaf + leaf_page_offset(dims));
}

INLINE block *ref_leaf(point_ref ref, int dims) {
    return (block *)((char *)ref_page(ref) - leaf_page_offset(dims));
}

/* ---- A node is a header, the children's boxes, the links, the boundaries, and a summary_group per column ---- */

typedef struct node_links {
    block *child[NODE_SIZE];
    uint32_t size[NODE_SIZE];   /* points below */
    uint64_t tie[NODE_SIZE];    /* with node_starts(), where the entry begins; unused for entry 0 */
    uint32_t height[NODE_SIZE]; /* of that boundary */
} ALIGNED node_links;

INLINE float *node_lows(const block *node, int dims, int axis) {
    return (float *)((char *)node + block_header_bytes(dims)) + (ptrdiff_t)axis * 2 * NODE_SIZE;
}

INLINE float *node_highs(const block *node, int dims, int axis) {
    return node_lows(node, dims, axis) + NODE_SIZE;
}

INLINE node_links *links_of(const block *node, int dims) {
    return (node_links *)node_lows(node, dims, dims);
}

INLINE double *node_starts(const block *node, int dims, int axis) {
    return (double *)(links_of(node, dims) + 1) + (ptrdiff_t)axis * NODE_SIZE;
}

INLINE summary_group *node_summaries(const block *node, int dims) {
    return (summary_group *)node_starts(node, dims, dims);
}

INLINE size_t node_bytes(int dims, int columns) {
    return block_header_bytes(dims) + (2 * sizeof(float) + sizeof(double)) * NODE_SIZE * dims + sizeof(node_links) +
           columns * sizeof(summary_group);
}

/* ---- Boxes ---- */

INLINE void box_clear(block *block, int dims) {
    for (int axis = 0; axis < dims; axis++)
        block_low(block, dims)[axis] = INFINITY, block_high(block, dims)[axis] = -INFINITY;
}

/* Returns whether the box grew. */
INLINE bool box_include(block *block, int dims, const double *low, const double *high) {
    double *own_low = block_low(block, dims), *own_high = block_high(block, dims);
    bool grew = false;
    for (int axis = 0; axis < dims; axis++) {
        grew |= (low[axis] < own_low[axis]) | (high[axis] > own_high[axis]);
        own_low[axis] = MIN(own_low[axis], low[axis]);
        own_high[axis] = MAX(own_high[axis], high[axis]);
    }
    return grew;
}

/* Whether the box might shrink without this key. */
INLINE bool box_rests_on(const block *block, int dims, const double *key) {
    bool rests = false;
    for (int axis = 0; axis < dims; axis++)
        rests |= (key[axis] == block_low(block, dims)[axis]) | (key[axis] == block_high(block, dims)[axis]);
    return rests;
}
