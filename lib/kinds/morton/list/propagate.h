/* Carrying a change in an owned block up to the nodes above it. */
#pragma once

#include "kinds/morton/list/leaf.h"
#include "kinds/morton/list/list.h"

/* After the block's box has changed on these axes. Stops at the first node whose box held it already. */
void propagate_box(list *list, const block *changed, axis_set axes);

/* After a point's value in a field has changed. Nodes may be replaced by ones with more summaries. */
void propagate_field(list *list, const block *leaf, value was, value is);

/* After a point has got this expiry, which may be NO_EXPIRY. */
void propagate_expiry(list *list, const block *leaf, cell time);

/* `is` names the column, even if it is absent. */
INLINE void propagate_value(list *list, const block *leaf, value was, value is) {
    if (is.column == EXPIRY_COLUMN)
        propagate_expiry(list, leaf, expiry_of(is));
    else
        propagate_field(list, leaf, was, is);
}

/* Runs the body for each link from a block up to the root, with `up` the links of the node that it leads to. */
#define FOR_EACH_LINK_UP(list, start, link, up)                                                                        \
    for (const block_links *(link) = lanes_of(&(list)->lanes, start), *(up);                                           \
         ((up) = lanes_at(&(list)->lanes, (link)->parent))->block != NULL; (link) = (up))

/* After a leaf has gained a point with this id: the sizes, and the bounds on ids. */
INLINE void propagate_insertion(int dims, list *list, const block *leaf, cell id) {
    float rank = id_rank((uint64_t)id);
    bool text_ids = list->format.schema->text_ids;
    FOR_EACH_LINK_UP(list, leaf, link, up) {
        node_links *links = links_of(up->block, dims);
        size_t entry = link->entry;
        links->size[entry]++;
        if (text_ids) continue;
        links->ids.low[entry] = MIN(links->ids.low[entry], rank);
        links->ids.high[entry] = MAX(links->ids.high[entry], rank);
    }
}

INLINE void propagate_removal(int dims, list *list, const block *leaf) {
    FOR_EACH_LINK_UP(list, leaf, link, up) {
        links_of(up->block, dims)->size[link->entry]--;
    }
}

/* After the block's `least`, or its parent's entries, have changed. */
void propagate_least(list *list, const block *changed);

/* Makes a block's box afresh, and all that its parent knows of it. */
void list_tighten(list *list, block *worn);

/* What changes add to a leaf's wear. At WORN_OUT it is tightened, which adds to the wear of its parent. */
enum { WEAR_IN_PLACE = 1, WEAR_OF_GROWTH = 4, WEAR_OF_REMOVAL = 12, WEAR_OF_CHILD = 32, WORN_OUT = UINT8_MAX };

INLINE void list_add_wear(list *list, block *changed, int wear) {
    block_links *links = lanes_of(&list->lanes, changed);
    list->wear += wear;
    if (UNLIKELY(links->wear + wear >= WORN_OUT))
        list_tighten(list, changed);
    else
        links->wear += wear;
}
