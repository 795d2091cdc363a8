/* The invariants of a list, spelled out slowly. */
#include "kinds/morton/leaf.h"
#include "kinds/morton/node.h"

/* The stretch of the order that a block covers. NULL stands for either end. */
typedef struct stretch {
    const boundary *start, *end;
} stretch;

typedef struct box {
    double low[MAX_DIMS], high[MAX_DIMS];
} box;

static void include(int dims, box *box, const double *low, const double *high) {
    for (int axis = 0; axis < dims; axis++)
        box->low[axis] = MIN(box->low[axis], low[axis]), box->high[axis] = MAX(box->high[axis], high[axis]);
}

static bool covers(int dims, stretch stretch, const double *key, uint64_t tie) {
    return (stretch.start == NULL || !order_before(dims, key, tie, stretch.start->key, stretch.start->tie)) &&
           (stretch.end == NULL || order_before(dims, key, tie, stretch.end->key, stretch.end->tie));
}

static znear_status check_point(const list *list, const block *leaf, int slot, const double *key, stretch stretch) {
    const list_format *format = &list->format;
    cell id = leaf_id(format, leaf, slot);
    REQUIRE(covers(format->dims, stretch, key, id_tie(format->schema, id)), "a point lies between its boundaries");
    for (int axis = 0; axis < format->dims && leaf->step > 0; axis++) {
        double coded = (double)leaf->step * leaf_codes(leaf, format->dims, axis)[slot];
        REQUIRE(fabs(key[axis] - block_origin(leaf)[axis] - coded) <= leaf->error, "a code is near its key");
    }
    if (list->directory == NULL) return ZNEAR_OK;
    sought_text sought = id_seek_stored(format->schema, &id);
    REQUIRE(directory_find(list->directory, format->schema, format->dims, &sought) == leaf_ref(format, leaf, slot),
            "the directory leads to each point");
    return ZNEAR_OK;
}

static znear_status check_entry(const list_format *format, const block *node, int entry) {
    int dims = format->dims;
    const block *child = links_of(node, dims)->child[entry];
    REQUIRE(child->lane < node->lane, "a link leads down");
    REQUIRE((child->lane == 0) == (node->leaves >> entry & 1), "a node knows its leaves");
    REQUIRE(child->lane == 0 || child->count > 1, "no node but the root has a single entry");

    REQUIRE(child->count > 0 || node->count == 1, "only an empty list has an empty block");
    REQUIRE(links_of(node, dims)->size[entry] == block_size(format, child), "an entry counts its points");
    for (int axis = 0; axis < dims && child->count > 0; axis++) {
        double origin = block_origin(node)[axis];
        REQUIRE(ldexp(node_lows(node, dims, axis)[entry], node->exponent) <= block_low(child, dims)[axis] - origin &&
                    ldexp(node_highs(node, dims, axis)[entry], node->exponent) >=
                        block_high(child, dims)[axis] - origin,
                "an entry's box holds its child's");
    }
    for (int column = 0; column < format->schema->column_count; column++) {
        summary kept = summary_get(node_summaries(node, dims) + column, entry);
        summary fresh = block_summary(format, child, column);
        REQUIRE(kept.count == fresh.count && kept.min == fresh.min && kept.max == fresh.max &&
                    kept.bloom == fresh.bloom,
                "an entry summarises its points");
        REQUIRE(schema_type(format->schema, column) != ZNEAR_INT || kept.sum.integer == fresh.sum.integer,
                "an entry sums its points");
    }
    return ZNEAR_OK;
}

static znear_status check_block(const list *list, const block *checked, stretch whole);

static znear_status check_leaf(const list *list, const block *leaf, stretch whole, box *tight) {
    REQUIRE(leaf->count <= leaf->room, "a leaf has room for its points");
    double keys[LEAF_SIZE * MAX_DIMS];
    leaf_keys(&list->format, leaf, keys);
    for (int slot = 0; slot < leaf->count; slot++) {
        const double *key = keys + (ptrdiff_t)slot * list->format.dims;
        TRY(check_point(list, leaf, slot, key, whole));
        include(list->format.dims, tight, key, key);
    }
    return ZNEAR_OK;
}

static znear_status check_node(const list *list, const block *node, stretch whole, box *tight) {
    int dims = list->format.dims;
    boundary starts[NODE_SIZE];
    for (int entry = 1; entry < node->count; entry++) node_get_start(&list->format, node, entry, &starts[entry]);
    for (int entry = 0; entry < node->count; entry++) {
        const block *child = links_of(node, dims)->child[entry];
        stretch part = {entry > 0 ? &starts[entry] : whole.start,
                        entry + 1 < node->count ? &starts[entry + 1] : whole.end};
        REQUIRE(!heap_is_shared(list->heap, &node->object) || heap_is_shared(list->heap, &child->object),
                "all that lies below a shared block is shared");
        TRY(check_block(list, child, part));
        TRY(check_entry(&list->format, node, entry));
        include(dims, tight, block_low(child, dims), block_high(child, dims));
    }
    return ZNEAR_OK;
}

static znear_status check_block(const list *list, const block *checked, stretch whole) {
    int dims = list->format.dims;
    REQUIRE(checked->count <= (checked->lane == 0 ? LEAF_SIZE : NODE_SIZE), "a block is not overfull");
    box tight;
    for (int axis = 0; axis < MAX_DIMS; axis++) tight.low[axis] = INFINITY, tight.high[axis] = -INFINITY;
    TRY(checked->lane == 0 ? check_leaf(list, checked, whole, &tight) : check_node(list, checked, whole, &tight));
    for (int axis = 0; axis < dims; axis++)
        REQUIRE(tight.low[axis] == block_low(checked, dims)[axis] &&
                    tight.high[axis] == block_high(checked, dims)[axis],
                "a block's box is tight");
    return ZNEAR_OK;
}

znear_status list_check(const list *list, size_t *count) {
    REQUIRE(list->root->lane < BALANCED_LANE + 16, "the lanes are far fewer than a path can hold");
    TRY(check_block(list, list->root, (stretch){NULL, NULL}));
    *count = block_size(&list->format, list->root);
    REQUIRE(list->directory == NULL || list->directory->ids.count == *count, "the directory has an entry per point");
    return ZNEAR_OK;
}
