/* Builds nodes from the bottom up, over the leaves of a binary tree, so that the many low nodes are full. */
#pragma once

#include "kinds/morton/list.h"

/* Blocks that are to be entries of one node. */
typedef struct siblings {
    int count, lane; /* the highest */
    block *blocks[NODE_SIZE];
} siblings;

typedef struct mason {
    const list_format *format;
    heap *heap;
    bool in_order; /* the blocks are cells in Morton order, so nodes get their boundaries */
} mason;

INLINE void siblings_of_leaf(siblings *made, block *leaf) {
    made->count = 1, made->lane = 0, made->blocks[0] = leaf;
}

/* Replaces the siblings by their parent. */
znear_status siblings_adopt(const mason *mason, siblings *children);

/* Appends those of the next subtree. A binary tree of depth d over n leaves takes under log3(n) + d / 7 + 2 lanes. */
znear_status siblings_join(const mason *mason, siblings *made, siblings *more);
