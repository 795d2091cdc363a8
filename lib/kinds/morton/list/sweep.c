/* Work on whole lanes: going back after a failed batch, tightening what writes have left loose, and finding expiry. */
#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"
#include "kinds/morton/list/node.h"
#include "kinds/morton/list/ownership.h"
#include "kinds/morton/list/propagate.h"
#include "kinds/morton/list/split_merge.h"

/* The undo log has brought back its entries; all that follows from the children is made afresh. */
static void refit_node(const list_format *format, block *node) {
    summaries all = node_summaries(node, format->dims);
    for (int place = 0; place < all.count; place++) {
        if (all.labels[place].type == ZNEAR_DOUBLE) all.labels[place].type = ZNEAR_INT; /* until a child says more */
        memset(summaries_group(&all, place).count, 0, all.room * sizeof(uint32_t));
    }
    for (int entry = 0; entry < node->count; entry++) node_note_contents(format, node, entry);
    node_refit(format, node);
}

void list_revert(list *list, const block *root) {
    lanes *lanes = &list->lanes;
    list->root = (block *)root;
    list->sweep_next = 0;
    lanes_rebuild(lanes, list->format.dims, list->root);
    for (int lane = 0; lane <= root->lane; lane++)
        for (uint32_t number = lanes->first[lane]; number != 0; number = lanes_at(lanes, number)->next) {
            block *each = lanes_at(lanes, number)->block;
            if (!cow_is_visible(list->arena, &each->object)) (lane == 0 ? leaf_fit : refit_node)(&list->format, each);
        }
    if (list->ids != NULL) id_map_fill(list);
}

/* ---- Sweeps ---- */

/* Under steady writes a sweep must be paid for by many of them. A pause is a cheap time for one. */
static bool sweep_is_due(list *list) {
    size_t leaves = list->lanes.leaf_count;
    bool paused = list->wear == list->wear_before;
    list->wear_before = list->wear;
    return list->wear >= (paused ? leaves / 2 + 1 : 4 * (size_t)WORN_OUT * leaves);
}

static block *trim_leaf(list *list, block *leaf) {
    const list_format *format = &list->format;
    const page *page = leaf_page(leaf);
    column_sizes columns = {0};
    for (const column *each = page_columns(page), *end = each + page_column_count(page); each != end; each++) {
        columns.list_bytes += each->present != 0 ? sizeof *each : 0;
        columns.slot_bytes += each->present != 0 ? (size_t)1 << each->size_log : 0;
    }
    int room = MAX(leaf->count, 1);
    if (pool_round(leaf_bytes(format, columns, room)) == object_size(&leaf->object)) return leaf;
    return list_replace_block(list, leaf, leaf_copy(format, list->arena, leaf, room, NULL));
}

static block *trim_node(list *list, block *node) {
    bool summarises = node->group_count > 0 || node->expiring;
    if (!summarises || node->group_room < node->count + GROUP_STEP) return node;
    const block *child = links_of(node, list->format.dims)->child[0];
    return list_replace_block(list, node, node_copy_with(&list->format, list->arena, node, child, node->count));
}

static void sweep_block(list *list, block *each) {
    if (each->lane == 0 && list_merge(list, each, MERGED_BY_SWEEP)) return;
    each = each->lane == 0 ? trim_leaf(list, each) : trim_node(list, each);
    if (lanes_of(&list->lanes, each)->wear > 0) list_tighten(list, each);
}

znear_status list_tidy(list *list, int field_count, size_t most, size_t *done) {
    lanes *lanes = &list->lanes;
    if (list->sweep_next == 0) {
        if (!sweep_is_due(list)) return ZNEAR_OK;
        list->wear = list->wear_before = 0;
        list->sweep_lane = 0;
        list->sweep_next = lanes->first[0];
    }
    size_t wear = list->wear;
    for (size_t end = *done + MIN(most, SIZE_MAX - *done); *done < end && list->sweep_next != 0;) {
        arena_cost cost = {0};
        TRY(list_reserve(list, field_count, &cost));
        TRY(cow_reserve(list->arena, cost));
        const block_links *links = lanes_at(lanes, list->sweep_next);
        block *each = links->block;
        prefetch(lanes_at(lanes, links->next)->block);
        *done += 1 + each->count;
        list->sweep_next = links->next;
        if (!cow_is_visible(list->arena, &each->object)) sweep_block(list, each); /* A copy would save nothing. */
        while (list->sweep_next == 0 && list->sweep_lane < list->root->lane)
            list->sweep_next = lanes->first[++list->sweep_lane];
    }
    list->wear = wear; /* What the sweep adds to nodes, it takes away when it reaches them. */
    return ZNEAR_OK;
}

/* ---- Expiry ---- */

/* NULL if there is none. */
static block *first_child_due(int dims, const block *node, int64_t now) {
    expiry_group group = node_summaries(node, dims).expiry;
    for (int entry = 0; group.soonest != NULL && entry < node->count; entry++)
        if (group.soonest[entry] <= now) return links_of(node, dims)->child[entry];
    return NULL;
}

point_ref list_find_expired(list *list, int64_t now) {
    block *at = list->root;
    for (block *child; at->lane > 0 && (child = first_child_due(list->format.dims, at, now)) != NULL;) at = child;
    for (int slot = at->count - 1; at->lane == 0 && slot >= 0; slot--)
        if (expiry_of(ref_value(leaf_ref(at, slot), EXPIRY_COLUMN)) <= now) return leaf_ref(at, slot);
    for (block *parent; (parent = lanes_parent(&list->lanes, at)) != NULL; at = parent) {
        parent = list_own(list, parent);
        node_note_expiry(&list->format, parent, lanes_of(&list->lanes, at)->entry);
    }
    return NULL;
}
