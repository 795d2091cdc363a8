/* The invariants of a list, spelled out slowly. */
#include "kinds/morton/list/id_map.h"
#include "kinds/morton/list/leaf.h"
#include "kinds/morton/list/node.h"

/* A walk through the blocks, in order. */
typedef struct walk {
    const list *list;
    const list_format *format;
    uint32_t last[MAX_LANES]; /* the latest block met in each lane */
    uint32_t blocks, leaves;
    int boundary; /* the height of the one behind the latest leaf */
} walk;

static znear_status check_links(walk *self, const block *checked) {
    const lanes *lanes = &self->list->lanes;
    REQUIRE(checked->number > 0 && checked->number <= lanes->last_number, "a block has a number");
    uint32_t previous = self->last[checked->lane];
    REQUIRE(lanes_of(lanes, checked)->block == checked, "its number leads to a block");
    REQUIRE(lanes_of(lanes, checked)->previous == previous, "a block is linked back to the one before it in its lane");
    REQUIRE((previous != 0 ? lanes_at(lanes, previous)->next : lanes->first[checked->lane]) == checked->number,
            "a block is linked on to the one after it in its lane");
    self->last[checked->lane] = checked->number;
    self->blocks++;
    self->leaves += checked->lane == 0;
    return ZNEAR_OK;
}

/* ---- Leaves ---- */

static znear_status check_point(const walk *self, const block *leaf, int slot) {
    const list_format *format = self->format;
    int dims = format->dims, width = format->schema->width;
    point_ref ref = leaf_ref(leaf, slot);
    position at, anchor;
    position_of(format, ref_point(ref, width), id_tie(format->schema, *ref_id(ref, width)), &at);
    leaf_anchor(format, leaf, &anchor);
    REQUIRE(order_compare(dims, &at, &anchor).height < leaf->height, "a point lies in its leaf's cell");
    REQUIRE(box_holds(leaf, dims, at.key, at.key), "a leaf's box holds its points");
    for (int axis = 0; axis < dims && leaf->step > 0; axis++) {
        double coded = (double)leaf->step * leaf_codes(leaf, dims, axis)[slot];
        REQUIRE(fabs(at.key[axis] - block_origin(leaf)[axis] - coded) <= leaf->error, "a code is near its key");
    }
    if (self->list->ids == NULL) return ZNEAR_OK;
    id_key key = id_key_of_stored(format->schema, ref_id(ref, width));
    REQUIRE(id_map_find(self->list, &key) == ref, "its id leads to each point");
    return ZNEAR_OK;
}

static znear_status check_columns(const list_format *format, const block *leaf) {
    const page *page = leaf_page(leaf);
    REQUIRE(leaf->count <= leaf->room && leaf->room <= LEAF_SIZE, "a leaf has room for its points");
    REQUIRE(ref_leaf(leaf_ref(leaf, 0), format->dims) == leaf, "a leaf holds its page's columns");
    REQUIRE(leaf->column_count == page_column_count(page), "a leaf counts its page's columns");
    for (int i = 0; i < page_column_count(page); i++) {
        const column *each = page_columns(page) + i;
        REQUIRE(i == 0 || each[-1].number < each->number, "columns are in order");
        REQUIRE((each->present & ~low_bits(leaf->count)) == 0, "only points have values");
    }
    return ZNEAR_OK;
}

/* `end` is the height of the boundary after the leaf. */
static znear_status check_leaf(walk *self, const block *leaf, uint32_t previous, int end) {
    const list_format *format = self->format;
    int dims = format->dims;
    TRY(check_columns(format, leaf));
    REQUIRE(leaf->height == MIN(self->boundary, end), "a leaf's cell is as large as its boundaries allow");
    REQUIRE(leaf->count == 0 || key_height(dims, block_low(leaf, dims), block_high(leaf, dims)) < leaf->height,
            "a leaf's box lies in its cell");
    for (int slot = 0; slot < leaf->count; slot++) TRY(check_point(self, leaf, slot));
    if (previous != 0) {
        position own, before;
        leaf_anchor(format, leaf, &own);
        leaf_anchor(format, lanes_at(&self->list->lanes, previous)->block, &before);
        difference found = order_compare(dims, &own, &before);
        REQUIRE(found.after && found.height == self->boundary,
                "a boundary is the highest bit in which its sides differ");
    }
    self->boundary = end;
    return ZNEAR_OK;
}

/* ---- Nodes ---- */

static znear_status check_summary(const list_format *format, const summaries *all, int entry, const block *child,
                                  int column) {
    summary kept = summaries_get(all, summaries_find(all, column), entry);
    summary fresh = block_summary(format, child, column);
    REQUIRE(kept.count == fresh.count, "an entry counts its values");
    if (fresh.count == 0) return ZNEAR_OK;
    summary_widen(&fresh, kept.type);
    summary_widen(&kept, fresh.type);
    REQUIRE(kept.type == fresh.type && (fresh.bloom & ~kept.bloom) == 0, "an entry's summary covers its values");
    REQUIRE(kept.type == ZNEAR_TEXT ? kept.min <= fresh.min && kept.max >= fresh.max
                                    : kept.min == fresh.min && kept.max == fresh.max,
            "an entry has the extremes of its values");
    REQUIRE(kept.type != ZNEAR_INT || kept.sum.integer == fresh.sum.integer, "an entry sums its points");
    return ZNEAR_OK;
}

static znear_status check_summaries(const list_format *format, const block *node, int entry) {
    const block *child = links_of(node, format->dims)->child[entry];
    summaries all = node_summaries(node, format->dims);
    for (int place = 0; place < all.count; place++)
        TRY(check_summary(format, &all, entry, child, all.labels[place].column));
    int below = child->lane == 0 ? page_column_count(leaf_page(child)) : child->group_count;
    for (int i = 0; i < below; i++) {
        int column = child->lane == 0 ? page_columns(leaf_page(child))[i].number
                                      : node_summaries(child, format->dims).labels[i].column;
        if (column != EXPIRY_COLUMN) TRY(check_summary(format, &all, entry, child, column));
    }
    cell_range times = block_expiry(format, child);
    REQUIRE(all.expiry.soonest != NULL
                ? all.expiry.soonest[entry] <= times.low && all.expiry.latest[entry] >= times.high
                : times.low == NO_EXPIRY,
            "an entry bounds the expiry of its points");
    for (int i = 0; !format->schema->text_ids && i < child->count; i++) {
        const id_group *ids = child->lane > 0 ? &links_of(child, format->dims)->ids : NULL;
        float own = ids == NULL ? id_rank((uint64_t)leaf_id(format, child, i)) : 0;
        REQUIRE(all.ids->low[entry] <= (ids != NULL ? ids->low[i] : own) &&
                    all.ids->high[entry] >= (ids != NULL ? ids->high[i] : own),
                "an entry bounds the ids of its points");
    }
    return ZNEAR_OK;
}

static znear_status check_entry(const walk *self, const block *node, int entry) {
    const list_format *format = self->format;
    int dims = format->dims;
    const block *child = links_of(node, dims)->child[entry];
    const block_links *up = lanes_of(&self->list->lanes, child);
    REQUIRE(child->lane < node->lane, "a link leads down");
    REQUIRE(up->parent == node->number && up->entry == entry && links_of(node, dims)->number[entry] == child->number,
            "a block is linked up to its parent");
    REQUIRE((child->lane == 0) == (node->leaves >> entry & 1), "a node knows its leaves");
    REQUIRE(child->lane == 0 || child->count > 1, "no node but the root has a single entry");
    REQUIRE(child->count > 0 || node->count == 1, "only an empty list has an empty block");
    REQUIRE(!cow_is_visible(self->list->arena, &node->object) || cow_is_visible(self->list->arena, &child->object),
            "a snapshot that sees a block sees all below it");
    REQUIRE(links_of(node, dims)->size[entry] == block_size(format, child), "an entry counts its points");
    REQUIRE(box_holds(node, dims, block_low(child, dims), block_high(child, dims)),
            "a node's box holds its children's");
    for (int axis = 0; axis < dims && child->count > 0; axis++) {
        double origin = block_origin(node)[axis];
        REQUIRE(ldexp(node_lows(node, dims, axis)[entry], node->exponent) <= block_low(child, dims)[axis] - origin &&
                    ldexp(node_highs(node, dims, axis)[entry], node->exponent) >=
                        block_high(child, dims)[axis] - origin,
                "an entry's box holds its child's");
    }
    return check_summaries(format, node, entry);
}

static znear_status check_coincidence(const list_format *format, const block *checked) {
    if (checked->least == NOT_COINCIDENT) return ZNEAR_OK;
    int width = format->schema->width;
    REQUIRE(checked->least < checked->count, "the least id is that of a point");
    for (int i = 0; checked->lane > 0 && i < checked->count; i++)
        REQUIRE(links_of(checked, format->dims)->child[i]->least != NOT_COINCIDENT,
                "coincident points are so in each part");
    point_ref least = block_least(checked, format->dims);
    for (int i = 0; i < checked->count; i++) {
        point_ref other = checked->lane == 0 ? leaf_ref(checked, i)
                                             : block_least(links_of(checked, format->dims)->child[i], format->dims);
        REQUIRE(same_words(ref_point(other, width), ref_point(least, width), width) &&
                    id_compare(format->schema, ref_id(least, width), ref_id(other, width)) <= 0,
                "coincident points know their least id");
    }
    return ZNEAR_OK;
}

static znear_status check_block(walk *self, const block *checked, int end) {
    uint32_t previous = self->last[checked->lane];
    TRY(check_links(self, checked));
    if (checked->lane == 0) TRY(check_leaf(self, checked, previous, end));
    REQUIRE(checked->lane == 0 || checked->count <= NODE_SIZE, "a node is not overfull");
    for (int entry = 0; checked->lane > 0 && entry < checked->count; entry++) {
        const node_links *links = links_of(checked, self->format->dims);
        TRY(check_block(self, links->child[entry],
                        entry + 1 < checked->count ? links->boundaries[entry + 1].height : end));
        TRY(check_entry(self, checked, entry));
    }
    return check_coincidence(self->format, checked);
}

znear_status list_check(const list *list, size_t *count) {
    const lanes *lanes = &list->lanes;
    walk self = {.list = list, .format = &list->format, .boundary = ABOVE_ALL_HEIGHTS};
    REQUIRE(list->root->lane < BALANCED_LANE + 16, "the lanes are far fewer than a path can hold");
    TRY(check_block(&self, list->root, ABOVE_ALL_HEIGHTS));
    REQUIRE(lanes_of(lanes, list->root)->parent == 0, "the root has no parent");
    for (int lane = 0; lane < MAX_LANES; lane++)
        REQUIRE((self.last[lane] != 0 ? lanes_at(lanes, self.last[lane])->next : lanes->first[lane]) == 0,
                "a lane ends with its last block");
    for (uint32_t number = lanes->free_number; number != 0; number = lanes_at(lanes, number)->next) self.blocks++;
    REQUIRE(self.blocks == lanes->last_number && self.leaves == lanes->leaf_count, "every number is in use or free");
    *count = block_size(&list->format, list->root);
    REQUIRE(list->ids == NULL || list->ids->count == *count, "the id table has an entry per point");
    return ZNEAR_OK;
}
