/* Where blocks begin and end. Blocks that are passed in are not to be used afterwards, as they may have been replaced.
 */
#pragma once

#include "kinds/morton/list/list.h"

/* Splits a full leaf. Returns the half whose cell holds the position, or NULL if that now lies in a gap. */
block *list_split_leaf(list *list, block *leaf, const position *at);

/* Makes an empty leaf, with room for a record, in the gap that list_seek() found beside `near`. */
block *list_open_gap(list *list, block *near, difference gap, const position *at, const record *incoming);

/* The most points in a leaf that a removal joins, and in one that a sweep does. The first leaves room to grow, so that
 * a point that comes and goes does not split and join it each time. */
enum { MERGED_BY_REMOVAL = LEAF_SIZE * 3 / 4, MERGED_BY_SWEEP = LEAF_SIZE };

/* Joins an owned leaf to its sibling if they have at most `most` points, and then the nodes that grow sparse. Returns
 * whether it changed any. */
bool list_merge(list *list, block *leaf, int most);

/* The lower of the boundaries on a leaf's two sides. */
int list_cell_height(const list *list, const block *leaf);
