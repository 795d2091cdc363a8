/* Making a node, and keeping what it knows of its children. The caller owns the node. */
#pragma once

#include "base/double_pair.h"
#include "kinds/morton/list/block.h"

/* Blocks in order, and the heights of the boundaries before all but the first. */
typedef struct child_run {
    int count;
    int lane; /* the highest of theirs */
    block *blocks[NODE_SIZE];
    int heights[NODE_SIZE];
} child_run;

INLINE void child_run_add(child_run *run, block *child, int height) {
    assert(run->count < NODE_SIZE);
    run->lane = MAX(run->lane, child->lane);
    run->heights[run->count] = height;
    run->blocks[run->count++] = child;
}

/* Adds the children of a node from `first` up to `end`, and starts fetching the leaves among them. */
void child_run_add_entries(child_run *run, int dims, const block *node, int first, int end);

/* The parent of some blocks, with summaries of just the columns that they use. */
block *node_new(const list_format *format, cow_arena *arena, int owner, int lane, const child_run *children);

/* A node in the same lane, with the entries from `first` up to `end`. */
block *node_of_entries(const list_format *format, cow_arena *arena, const block *whole, int first, int end);

/* The same node, with empty summaries added for the columns that one of its children is laid out for, and room
 * in them for so many entries. */
block *node_copy_with(const list_format *format, cow_arena *arena, const block *node, const block *child, int entries);

/* Moves the entries from `first` on up or down by one, and changes the count to match. */
void node_shift_entries(const list_format *format, block *node, int first, int by);

/* Follows a change to the heights. */
void node_index_heights(const list_format *format, block *node);

/* Makes afresh the node's own box, its origin and unit, and every float box. */
void node_fit(const list_format *format, block *node);

void node_find_least(const list_format *format, block *node);

/* All three of the above. */
void node_refit(const list_format *format, block *node);

/* Whether the node's origin and unit leave its floats bits to spare for a box like this child's. */
bool node_frame_suits(int dims, const block *node, const block *child);

/* Whether node_fit() would take over the origin and unit of a child. */
bool node_frame_is_outdated(int dims, const block *node);

/* Makes an entry lead to a block, whose contents are yet to be noted. */
void node_set_child(const list_format *format, block *node, int entry, block *child);

/* These make part of one entry afresh from its child. */
void node_note_box(const list_format *format, block *node, int entry);
void node_note_expiry(const list_format *format, block *node, int entry);
void node_note_contents(const list_format *format, block *node, int entry); /* the size and every summary */

/* One axis of node_note_box(). It rounds outward, as the high side is negated. The margin covers the rounding to
 * floats, and that of a query's offset from the origin. */
INLINE void node_note_sides(int dims, block *node, int entry, const block *child, int axis) {
    double scale = double_of((uint64_t)(1023 - node->exponent) << 52);
    double_pair sides = {block_low(child, dims)[axis], block_high(child, dims)[axis]};
    sides = (sides - block_origin(node)[axis]) * (double_pair){scale, -scale};
    sides = pair_min(sides, (double_pair){0x1p200, 0x1p200});
    sides = pair_min(sides - (pair_abs(sides) * 0x1p-22 + 0x1p-120), (double_pair){0x1p100, 0x1p100});
    node_lows(node, dims, axis)[entry] = (float)sides[0];
    node_highs(node, dims, axis)[entry] = -(float)sides[1];
}

/* Of all that lies below a block of either sort. */
uint32_t block_size(const list_format *format, const block *block);
summary block_summary(const list_format *format, const block *block, int column);

typedef struct cell_range {
    cell low, high;
} cell_range;

cell_range block_expiry(const list_format *format, const block *block);
