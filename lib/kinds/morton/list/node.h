/* Making a node, and keeping what it knows of its children. The caller owns the node. */
#pragma once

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

/* The parent of some blocks, with summaries of just the columns that they use. */
block *node_new(const list_format *format, cow_arena *arena, int owner, int lane, const child_run *children);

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

/* Makes an entry lead to a block, whose contents are yet to be noted. */
void node_set_child(const list_format *format, block *node, int entry, block *child);

/* These make part of one entry afresh from its child. */
void node_note_box(const list_format *format, block *node, int entry);
void node_note_expiry(const list_format *format, block *node, int entry);
void node_note_contents(const list_format *format, block *node, int entry); /* the size and every summary */

/* Of all that lies below a block of either sort. */
uint32_t block_size(const list_format *format, const block *block);
summary block_summary(const list_format *format, const block *block, int column);

typedef struct cell_range {
    cell low, high;
} cell_range;

cell_range block_expiry(const list_format *format, const block *block);
