/* The `kdtree` kind, which is also what `auto` is in few dimensions. */
#include "kinds/kdtree/kdtree.h"

static block_tree block_tree_of(const search *search) {
    const kdtree *tree = (const kdtree *)search->impl;
    return (block_tree){.format = &tree->format, .root = tree->root};
}

static znear_status kdtree_nearest(search *search, const knn_batch *batch) {
    block_tree blocks = block_tree_of(search);
    return block_tree_nearest(search, &blocks, batch);
}

static znear_status kdtree_open_nearest(search *search, const knn_limits *limits, const double *point,
                                        hit_cursor **out) {
    block_tree blocks = block_tree_of(search);
    return block_tree_open_nearest(search, &blocks, limits, point, out);
}

static znear_status kdtree_open_range(search *search, const region *region, hit_cursor **out) {
    block_tree blocks = block_tree_of(search);
    return block_tree_open_range(search, &blocks, region, out);
}

static void kdtree_explain(const base *base, znear_method *method) {
    EXPLAIN(method, "a sliding-midpoint kd-tree of %zu leaves, which answers every query",
            page_array_count(&base->pages));
}

const kind_reader kdtree_reader = {kdtree_nearest, kdtree_open_nearest, kdtree_open_range};

static const base_kind kdtree_base = {.size = sizeof(kdtree),
                                      .build = kdtree_build,
                                      .reader = &kdtree_reader,
                                      .recent = &morton_kind,
                                      .explain = kdtree_explain};

const kind kdtree_kind = {.name = "kdtree", .max_dimension = MAX_DIMS, LAYERED(kdtree_base)};
const kind auto_kdtree_kind = {
    .name = "auto", .max_dimension = MAX_DIMS, .validate = auto_validate, LAYERED(kdtree_base)};
