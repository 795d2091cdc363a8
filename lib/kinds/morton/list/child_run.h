/* Builds nodes from the bottom up, over the leaves of a binary tree, so that the many low nodes are full. */
#pragma once

#include "kinds/morton/list/lanes.h"
#include "kinds/morton/list/node.h"

typedef struct node_builder {
    const list_format *format;
    cow_arena *arena;
    int owner;
    int field_count;
    lanes *lanes; /* of a skip list, whose nodes get numbers and boundaries; else NULL */
} node_builder;

INLINE void child_run_of_leaf(child_run *made, block *leaf) {
    made->count = made->lane = 0;
    child_run_add(made, leaf, 0);
}

/* Replaces the blocks by their parent. */
znear_status child_run_adopt(const node_builder *builder, child_run *children);

/* Appends those of the next subtree, which lies behind a boundary of this height. A binary tree of depth d over n
 * leaves takes under log3(n) + d / 7 + 2 lanes. */
znear_status child_run_join(const node_builder *builder, child_run *made, child_run *more, int height);
