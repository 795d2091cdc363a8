/* A sliding-midpoint kd-tree. Its binary cuts are gathered into the skip list's blocks of 16 boxes and 32 points, so
 * the same kernels search both. */
#pragma once

#include "kinds/layered/base.h"
#include "kinds/morton/search/block_tree.h"

typedef struct kdtree {
    base base; /* each page is in a leaf */
    list_format format;
    const block *root;
} kdtree;

/* Every leaf has room for 32 points, and its columns lie apart. */
INLINE size_t kdtree_lead_bytes(int dims) {
    return leaf_columns_offset(dims, LEAF_SIZE);
}

INLINE block *kdtree_leaf(const page *page, int dims) {
    return (block *)((char *)header_of(page) - kdtree_lead_bytes(dims));
}

/* As for a base_kind. The nodes lie in the context's arena. */
znear_status kdtree_build(base *base, index_context *context, rebuild_input *input);

extern const kind_reader kdtree_reader;
