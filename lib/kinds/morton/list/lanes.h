/* The links that only the writer follows: up to a block's parent, and sideways along its lane.
 *
 * They lie in a table by block number, and not in the blocks. A copy of a block keeps its number, so copying one for
 * a snapshot's sake changes none of its neighbours. */
#pragma once

#include "kinds/morton/list/block.h"

/* Number 0 stands for no block. */
typedef struct block_links {
    block *block; /* NULL while the number is free */
    uint32_t parent, previous, next;
    uint8_t entry; /* that leads to it in its parent */
    uint8_t wear;  /* a measure of the changes that may have left its box and summaries loose */
} block_links;

/* The id table keeps a slot beside a number in 32 bits. */
enum { SLOT_BITS = 5, MOST_BLOCKS = 1 << (32 - SLOT_BITS) };

/* Starts as {0}. Release it with znear_free(lanes.table.data). */
typedef struct lanes {
    buffer table;
    uint32_t last_number;
    uint32_t free_number; /* the first of a list, by `next` */
    uint32_t leaf_count;
    uint32_t first[MAX_LANES];
} lanes;

INLINE block_links *lanes_at(const lanes *lanes, uint32_t number) {
    return (block_links *)lanes->table.data + number;
}

INLINE block_links *lanes_of(const lanes *lanes, const block *block) {
    return lanes_at(lanes, block->number);
}

/* NULL for the root. */
INLINE block *lanes_parent(const lanes *lanes, const block *child) {
    return lanes_at(lanes, lanes_of(lanes, child)->parent)->block;
}

znear_status lanes_grow(lanes *lanes, size_t more_blocks);

INLINE znear_status lanes_reserve(lanes *lanes, size_t more_blocks) {
    bool fits = (lanes->last_number + 1 + more_blocks) * sizeof(block_links) <= lanes->table.capacity;
    return UNLIKELY(!fits) ? lanes_grow(lanes, more_blocks) : ZNEAR_OK;
}

/* Gives a block a number. It is in no lane yet. */
void lanes_number(lanes *lanes, block *block);

/* Links a block into its lane, behind the block `previous`, or first if that is 0. */
void lanes_link(lanes *lanes, const block *block, uint32_t previous);

/* Takes a block out of its lane, and frees its number. */
void lanes_remove(lanes *lanes, const block *block);

/* Links the children of a node up to it, from `first` on. */
void lanes_adopt(lanes *lanes, int dims, const block *node, int first);

/* The block that a node should follow in its lane, by its place below the root. */
uint32_t lanes_find_previous(const lanes *lanes, int dims, const block *node);

/* Makes every link afresh from the blocks below `root`, whose numbers are in the table's range. */
void lanes_rebuild(lanes *lanes, int dims, block *root);
