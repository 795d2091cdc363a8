#include "kinds/morton/list/child_run.h"

znear_status child_run_adopt(const node_builder *builder, child_run *children) {
    const list_format *format = builder->format;
    if (children->lane + 1 >= MAX_LANES) return FAIL(ZNEAR_ELIMIT, "the points make too deep a tree");
    size_t cost = pool_cost(node_bytes(format->dims, builder->field_count, true, NODE_SIZE));
    TRY(cow_reserve(builder->arena, builder->owner != 0 ? (arena_cost){.blocks = cost} : (arena_cost){.fixed = cost}));
    if (builder->lanes != NULL) TRY(lanes_reserve(builder->lanes, 1));
    children->lane++;
    children->blocks[0] = node_new(format, builder->arena, builder->owner, children->lane, children);
    if (builder->lanes != NULL) lanes_number(builder->lanes, children->blocks[0]);
    children->count = 1;
    return ZNEAR_OK;
}

/* Entries that are left without a parent take up places in a higher node, and so deepen the tree. */
znear_status child_run_join(const node_builder *builder, child_run *made, child_run *more, int height) {
    enum { FEW = 2 }; /* not worth a node */

    child_run *lower = made->lane < more->lane ? made : more;
    if (made->lane != more->lane && lower->count > FEW) TRY(child_run_adopt(builder, lower));
    bool crowded = made->count + more->count > NODE_SIZE;
    if (crowded && made->count > FEW) TRY(child_run_adopt(builder, made));
    if (crowded && more->count > FEW) TRY(child_run_adopt(builder, more));
    more->heights[0] = height;
    for (int i = 0; i < more->count; i++) child_run_add(made, more->blocks[i], more->heights[i]);
    return ZNEAR_OK;
}
