/* Carrying a change in an owned block up to the nodes above it. */
#pragma once

#include "kinds/morton/list/list.h"

/* After the block's box has changed. Stops at the first node whose box held it already. */
void propagate_box(list *list, const block *changed);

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

/* After a leaf has gained a point with this id, or lost one: the sizes, and the bounds on ids. */
void propagate_insertion(list *list, const block *leaf, cell id);
void propagate_removal(list *list, const block *leaf);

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
