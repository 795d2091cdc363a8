/* The `kdtree` kind, which is also what `auto` is in few dimensions. */
#include "kinds/kdtree/kdtree.h"

#include "base/rank.h"
#include "kinds/morton/list/child_run.h"
#include "kinds/morton/list/leaf.h"

/* ---- Building, in two passes: the first makes the cuts and counts the leaves, and the second makes the blocks ---- */

/* A cut slides until each side has LEAST_LEAF points, or from FAIR_DEPTH on a quarter of them. That bounds the memory,
 * and keeps the nodes within MAX_LANES. */
enum { LEAST_LEAF = LEAF_SIZE / 4, FAIR_DEPTH = 96 };

typedef struct kdtree_builder {
    kdtree *tree;
    node_builder nodes;
    rebuild_input *input;
    const double *keys;
    ranked *items;
    uint32_t *cuts; /* the size of each cut's low side, in preorder */
    size_t cut_count, cuts_used, leaves_made;
} kdtree_builder;

/* The middle of the longest side of the items' box. */
static double find_midpoint(const kdtree_builder *self, const ranked *items, size_t count, int *longest) {
    int dims = self->tree->format.dims;
    double low[MAX_DIMS], high[MAX_DIMS];
    for (int axis = 0; axis < dims; axis++) {
        low[axis] = INFINITY;
        high[axis] = -INFINITY;
    }
    for (size_t i = 0; i < count; i++) {
        const double *key = self->keys + (size_t)items[i].row * dims;
        for (int axis = 0; axis < dims; axis++) {
            low[axis] = MIN(low[axis], key[axis]);
            high[axis] = MAX(high[axis], key[axis]);
        }
    }
    ASSUME(dims > 0);
    *longest = 0;
    for (int axis = 1; axis < dims; axis++)
        if (high[axis] - low[axis] > high[*longest] - low[*longest]) *longest = axis;
    return (low[*longest] + high[*longest]) / 2;
}

static znear_status cut(kdtree_builder *self, ranked *items, size_t count, int depth) {
    if (count <= LEAF_SIZE) return ZNEAR_OK;
    CHECK_CANCELLED(self->input);
    int axis;
    double midpoint = find_midpoint(self, items, count, &axis);
    for (size_t i = 0; i < count; i++) items[i].key = self->keys[(size_t)items[i].row * self->tree->format.dims + axis];
    size_t below = rank_partition(items, count, midpoint), least = depth < FAIR_DEPTH ? LEAST_LEAF : count / 4;
    if (below < least || count - below < least) {
        below = below == 0 ? count / 2 : below < least ? least : count - least; /* None is below if all coincide. */
        rank_select(items, count, below);
    }
    self->cuts[self->cut_count++] = (uint32_t)below;
    TRY(cut(self, items, below, depth + 1));
    return cut(self, items + below, count - below, depth + 1);
}

static znear_status make_leaf(kdtree_builder *self, const ranked *items, size_t count, child_run *made) {
    const list_format *format = &self->tree->format;
    base *base = &self->tree->base;
    size_t number = self->leaves_made++;
    block *leaf = kdtree_leaf(page_array_at(&base->pages, number), format->dims);
    point_ref points[LEAF_SIZE];
    for (size_t i = 0; i < count; i++) points[i] = self->input->refs[items[i].row];
    TRY(base_fill_page(base, self->input, number, points, (int)count));
    leaf_init(format, leaf, LEAF_SIZE, kdtree_lead_bytes(format->dims) + sizeof(page_header));
    leaf->count = (uint8_t)count;
    leaf_fit(format, leaf);
    child_run_of_leaf(made, leaf);
    return ZNEAR_OK;
}

static znear_status gather(kdtree_builder *self, const ranked *items, size_t count, child_run *made) {
    if (count <= LEAF_SIZE) return make_leaf(self, items, count, made);
    size_t below = self->cuts[self->cuts_used++];
    child_run more;
    TRY(gather(self, items, below, made));
    TRY(gather(self, items + below, count - below, &more));
    return child_run_join(&self->nodes, made, &more, 0);
}

static znear_status build(kdtree_builder *self, size_t count) {
    kdtree *tree = self->tree;
    for (uint32_t row = 0; row < count; row++) self->items[row].row = row;
    TRY(cut(self, self->items, count, 0));
    TRY(base_allocate(&tree->base, (self->cut_count + 1) * LEAF_SIZE, count, kdtree_lead_bytes(tree->format.dims)));
    child_run top;
    TRY(gather(self, self->items, count, &top));
    TRY(child_run_adopt(&self->nodes, &top));
    tree->root = top.blocks[0];
    return ZNEAR_OK;
}

znear_status kdtree_build(base *base, index_context *context, rebuild_input *input) {
    kdtree *tree = (kdtree *)base;
    tree->format = list_format_for(&context->space, &context->schema);
    double *keys = rebuild_input_keys(input, &context->space);
    kdtree_builder self = {tree,
                           {&tree->format, &context->arena, 0, context->field_count},
                           input,
                           keys,
                           znear_malloc(input->count * sizeof(ranked)),
                           znear_malloc((input->count / LEAST_LEAF + 1) * sizeof(uint32_t))};
    znear_status status =
        keys != NULL && self.items != NULL && self.cuts != NULL ? build(&self, input->count) : FAIL_MEMORY();
    znear_free(keys);
    znear_free(self.items);
    znear_free(self.cuts);
    return status;
}

/* ---- Reads ---- */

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

static znear_status kdtree_within(search *search, const radius_batch *batch) {
    block_tree blocks = block_tree_of(search);
    return block_tree_within(search, &blocks, batch);
}

static void kdtree_explain(const base *base, znear_method *method) {
    EXPLAIN(method, "a sliding-midpoint kd-tree of %zu leaves, which answers every query",
            page_array_count(&base->pages));
}

const kind_reader kdtree_reader = {kdtree_nearest, kdtree_open_nearest, kdtree_open_range, kdtree_within};

static const base_kind kdtree_base = {.size = sizeof(kdtree),
                                      .build = kdtree_build,
                                      .reader = &kdtree_reader,
                                      .recent = &morton_kind,
                                      .has_summaries = true,
                                      .explain = kdtree_explain};

const kind kdtree_kind = {.name = "kdtree", .max_dimension = MAX_DIMS, LAYERED(kdtree_base)};
const kind auto_kdtree_kind = {
    .name = "auto", .max_dimension = MAX_DIMS, .validate = auto_validate, LAYERED(kdtree_base)};
