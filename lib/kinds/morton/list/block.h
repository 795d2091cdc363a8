/* The blocks of the skip list, as readers see them.
 *
 *   lane 2   [ .               .              . ]   nodes: up to 16 entries, each with a down link, the height of the
 *   lane 1   [ .   .   .   . ] [ .   .   . ]  |     boundary before it, and the box, size and summaries of its span
 *   lane 0   [ ] [ ] [ ] [ ]   [ ] [ ] [ ]   [ ]    leaves: up to 32 points, in no order among themselves
 *
 * A down link skips the lanes in which its block would stand alone, so sparse regions are few steps from the top
 * however dense others are. The links up and sideways are the writer's own; see lanes.h.
 *
 * Invariant: a block's box holds every key below it. It may be loose, which costs only time. What searches read is a
 * compact stand-in, relative to the block's origin so that no precision is spent on where the data lies. A node holds
 * its children's boxes as floats, rounded outward. A leaf holds its keys as 16-bit codes, each within `error` of the
 * truth. Both are stored one array per axis, so that one instruction measures 16 of them. */
#pragma once

#include "kernels/kernels.h"
#include "records/summary.h"
#include "space/order.h"

enum { LEAF_SIZE = PAGE_SLOTS, NODE_SIZE = GROUP_SIZE };

/* Above BALANCED_LANE a node gains entries only by splits in the lane below, and those are near the middle. So each
 * further lane takes four times the splits of the last. */
enum { BALANCED_LANE = 12, MAX_LANES = BALANCED_LANE + 32 };

/* Searches in single precision are safe from overflow among magnitudes below this. */
#define ORDINARY_LIMIT 0x1p50

enum { NOT_COINCIDENT = UINT8_MAX };

typedef struct block {
    object object;
    uint8_t lane, count;
    uint8_t least; /* if all points below have the same coordinates, the slot or entry with the least id */

    union {
        uint8_t room;        /* leaf: the points that it has memory for */
        uint8_t group_count; /* node: the fields that it has summaries of */
    };

    uint32_t number; /* its name in the writer's tables, which copies share */

    union {
        struct {
            float step;  /* leaf: a key is about origin + step * code */
            float error; /* that estimate is off by at most this on each axis; huge if codes cannot express the leaf */
            uint16_t page_offset;
            uint8_t column_count; /* as in the page, whose header a filter then need not fetch */
            bool columns_apart;   /* the columns lie outside the leaf, as in a k-d tree */
            int32_t height;       /* of its cell: the lower of the boundaries on its two sides */
        };

        struct {
            uint16_t leaves;    /* node: a bit for each entry that leads to a leaf */
            int16_t exponent;   /* its floats count units of 2^exponent */
            bool from_zero;     /* the origin is zero */
            bool ordinary;      /* the exponent is 0 and the origin within ORDINARY_LIMIT */
            bool expiring;      /* it has an expiry_group */
            uint8_t group_room; /* the entries that its summaries have memory for */
        };
    };

    double frame[]; /* the origin, the box's low corner, its high corner */
} block;

/* How the blocks of one list are laid out and searched. It never changes. */
typedef struct list_format {
    const space *space;
    const schema *schema;
    const struct morton_kernels *kernels;
    const struct list_kernels *list_kernels;
    int dims;
} list_format;

list_format list_format_for(const space *space, const schema *schema);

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
    return sizeof(block) + sizeof(double) * 3 * dims;
}

/* ---- A leaf is a header, the codes, its page's columns, and the page ---- */

/* Loads of all 32 slots run into what follows, which is still within the leaf. */
INLINE int16_t *leaf_codes(const block *leaf, int dims, int axis) {
    return (int16_t *)((char *)leaf + block_header_bytes(dims)) + (ptrdiff_t)axis * leaf->room;
}

INLINE size_t leaf_columns_offset(int dims, int room) {
    return round_up(block_header_bytes(dims) + sizeof(int16_t) * room * dims, _Alignof(column));
}

/* For fetching ahead: the size of a leaf with so many points and no columns. */
INLINE size_t leaf_bytes_about(const list_format *format, int count) {
    return leaf_columns_offset(format->dims, count) + count * row_bytes(format->schema->width);
}

INLINE page *leaf_page(const block *leaf) {
    return (page *)((char *)leaf + leaf->page_offset);
}

INLINE column_table leaf_columns(const block *leaf, int dims) {
    if (leaf->columns_apart) return page_table(leaf_page(leaf));
    return (column_table){(column *)((char *)leaf + leaf_columns_offset(dims, leaf->room)), leaf->column_count,
                          leaf->room};
}

INLINE point_ref leaf_ref(const block *leaf, int slot) {
    return ref_of(leaf_page(leaf), slot);
}

INLINE cell leaf_id(const list_format *format, const block *leaf, int slot) {
    return *page_id(leaf_page(leaf), format->schema->width, slot);
}

/* ---- A node is a header, the children's boxes, the links, and the summaries ---- */

/* The boundary before an entry. That of entry 0 is kept further up. */
typedef struct boundary {
    uint32_t right_of : NODE_SIZE - 1; /* from boundary 1 on, those whose bit is set in all positions of the entry */
    uint32_t height : HEIGHT_BITS;
} boundary;

typedef struct node_links {
    block *child[NODE_SIZE];
    uint32_t number[NODE_SIZE]; /* the child's */
    boundary boundaries[NODE_SIZE];
    uint32_t size[NODE_SIZE]; /* points below */
    id_group ids;
} ALIGNED node_links;

INLINE float *node_lows(const block *node, int dims, int axis) {
    return (float *)((char *)node + round_up(block_header_bytes(dims), CACHE_LINE)) + (ptrdiff_t)axis * 2 * NODE_SIZE;
}

INLINE float *node_highs(const block *node, int dims, int axis) {
    return node_lows(node, dims, axis) + NODE_SIZE;
}

INLINE node_links *links_of(const block *node, int dims) {
    return (node_links *)node_lows(node, dims, dims);
}

INLINE size_t node_labels_bytes(int group_count) {
    return round_up(group_count * sizeof(group_label), CACHE_LINE);
}

/* With no summaries but those of sizes and ids. */
INLINE size_t bare_node_bytes(int dims) {
    return round_up(block_header_bytes(dims), CACHE_LINE) + 2 * sizeof(float) * NODE_SIZE * dims + sizeof(node_links);
}

INLINE size_t node_bytes(int dims, int group_count, bool expiring, int room) {
    return bare_node_bytes(dims) + node_labels_bytes(group_count) + expiring * expiry_group_bytes(room) +
           round_up(group_count * summary_group_bytes(room), CACHE_LINE);
}

INLINE summaries node_summaries(const block *node, int dims) {
    node_links *links = links_of(node, dims);
    char *expiry = (char *)(links + 1) + node_labels_bytes(node->group_count);
    return (summaries){.sizes = links->size,
                       .ids = &links->ids,
                       .expiry = node->expiring ? expiry_group_at(expiry, node->group_room) : (expiry_group){0},
                       .count = node->group_count,
                       .room = node->group_room,
                       .labels = (group_label *)(links + 1),
                       .groups = expiry + node->expiring * expiry_group_bytes(node->group_room)};
}

/* The point with the least id in a block whose points are coincident. */
INLINE point_ref block_least(const block *block, int dims) {
    while (block->lane > 0) block = links_of(block, dims)->child[block->least];
    return leaf_ref(block, block->least);
}

/* ---- Boxes ---- */

INLINE void box_clear(block *block, int dims) {
    for (int axis = 0; axis < dims; axis++) {
        block_low(block, dims)[axis] = INFINITY;
        block_high(block, dims)[axis] = -INFINITY;
    }
}

INLINE bool box_holds(const block *block, int dims, const double *low, const double *high) {
    bool holds = true;
    for (int axis = 0; axis < dims; axis++)
        holds &= (low[axis] >= block_low(block, dims)[axis]) & (high[axis] <= block_high(block, dims)[axis]);
    return holds;
}

INLINE void box_include(block *block, int dims, const double *low, const double *high) {
    double *own_low = block_low(block, dims), *own_high = block_high(block, dims);
    for (int axis = 0; axis < dims; axis++) {
        own_low[axis] = MIN(own_low[axis], low[axis]);
        own_high[axis] = MAX(own_high[axis], high[axis]);
    }
}
