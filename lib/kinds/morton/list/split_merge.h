/* Where blocks begin and end. Blocks that are passed in are not to be used afterwards, as they may have been replaced.
 */
#pragma once

#include "kinds/morton/list/list.h"

/* Splits a full leaf. Returns the half whose cell holds the position, or NULL if that now lies in a gap. */
block *list_split_leaf(list *list, block *leaf, const position *at);

/* Makes an empty leaf, with room for a record, in the gap that list_seek() found beside `near`. */
block *list_open_gap(list *list, block *near, difference gap, const position *at, const record *incoming);

/* After a removal from an owned leaf, joins blocks that have grown sparse. Returns whether it changed any. */
bool list_merge(list *list, block *leaf);

/* The lower of the boundaries on a leaf's two sides. */
int list_cell_height(const list *list, const block *leaf);
