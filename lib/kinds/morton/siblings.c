#include "kinds/morton/siblings.h"

#include "kinds/morton/node.h"

/* The highest boundary in the box of two neighbouring cells is the one between them. */
static void set_boundary(const list_format *format, block *node, int entry) {
    int dims = format->dims;
    block *const *pair = links_of(node, dims)->child + entry - 1;
    double low[MAX_DIMS], high[MAX_DIMS];
    for (int axis = 0; axis < dims; axis++) {
        low[axis] = MIN(block_low(pair[0], dims)[axis], block_low(pair[1], dims)[axis]);
        high[axis] = MAX(block_high(pair[0], dims)[axis], block_high(pair[1], dims)[axis]);
    }
    boundary between;
    order_cut_box(dims, low, high, &between);
    node_set_start(format, node, entry, &between);
}

znear_status siblings_adopt(const mason *mason, siblings *children) {
    const list_format *format = mason->format;
    if (children->lane + 1 >= MAX_LANES) return FAIL(ZNEAR_ELIMIT, "the points make too deep a tree");
    TRY(heap_reserve(mason->heap, heap_cost(format->node_bytes)));
    block *node = heap_allocate(mason->heap, format->node_bytes);
    node_init(format, node, ++children->lane);
    for (; node->count < children->count; node->count++) {
        links_of(node, format->dims)->child[node->count] = children->blocks[node->count];
        node_note_contents(format, node, node->count);
        if (mason->in_order && node->count > 0) set_boundary(format, node, node->count);
    }
    node_fit(format, node);
    children->count = 1, children->blocks[0] = node;
    return ZNEAR_OK;
}

/* Entries that are left without a parent take up places in a higher node, and so deepen the tree. */
znear_status siblings_join(const mason *mason, siblings *made, siblings *more) {
    enum { FEW = 2 }; /* not worth a node */

    siblings *lower = made->lane < more->lane ? made : more;
    if (made->lane != more->lane && lower->count > FEW) TRY(siblings_adopt(mason, lower));
    bool crowded = made->count + more->count > NODE_SIZE;
    if (crowded && made->count > FEW) TRY(siblings_adopt(mason, made));
    if (crowded && more->count > FEW) TRY(siblings_adopt(mason, more));
    for (int i = 0; i < more->count; i++) made->blocks[made->count++] = more->blocks[i];
    made->lane = MAX(made->lane, more->lane);
    return ZNEAR_OK;
}
