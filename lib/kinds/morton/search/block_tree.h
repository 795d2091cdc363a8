/* The reads of a `reader`, on the blocks below a root. */
#pragma once

#include "kinds/kind.h"
#include "kinds/morton/list/block.h"

typedef struct block_tree {
    const list_format *format;
    const block *root;
} block_tree;

/* Cursors copy what they need of `blocks`. */
znear_status block_tree_nearest(search *search, const block_tree *blocks, const knn_batch *batch);
znear_status block_tree_open_nearest(search *search, const block_tree *blocks, const knn_limits *limits,
                                     const double *point, hit_cursor **out);
znear_status block_tree_open_range(search *search, const block_tree *blocks, const region *region, hit_cursor **out);
znear_status block_tree_within(search *search, const block_tree *blocks, const radius_batch *batch);
