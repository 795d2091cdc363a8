/* The step that every insert ends in. */
#pragma once

#include "kinds/morton/list/leaf.h"
#include "kinds/morton/list/ownership.h"
#include "kinds/morton/list/propagate.h"

/* Before a row is overwritten. */
INLINE void save_row(list *list, block *leaf, int width, int slot) {
    if (leaf->object.birth >= list->arena->old_below) return;
    double *row = page_point(leaf_page(leaf), width, slot);
    if (width == 2) /* A constant size needs no call. */
        cow_log(list->arena, row, row_bytes(2));
    else if (width == 3)
        cow_log(list->arena, row, row_bytes(3));
    else
        cow_log(list->arena, row, row_bytes(width));
}

/* Adds a point to an owned leaf that has room, and whose cell holds it. Its values, the leaf's `least` and the id table
 * are left to the caller. Returns the slot. */
INLINE int append_row(int dims, list *list, block *leaf, const double *point, cell id, const double *key) {
    int width = list->format.schema->width, slot = leaf->count;
    assert(slot < leaf->room && !cow_is_visible(list->arena, &leaf->object));
    SAVE(list, leaf, leaf->count);
    if (list->removed_in == list->arena->old_below) save_row(list, leaf, width, slot); /* It may have been in use. */
    leaf->count++;
    copy_words(page_point(leaf_page(leaf), width, slot), point, width);
    *page_id(leaf_page(leaf), width, slot) = id;
    axis_set changed = leaf_set_key(dims, &list->format, leaf, slot, key);
    if (changed != 0) propagate_box(list, leaf, changed);
    propagate_insertion(dims, list, leaf, id);
    list->wear += WEAR_IN_PLACE;
    return slot;
}
