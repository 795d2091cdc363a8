/* Changes to the blocks on a path, and the writer's right to make them. */
#pragma once

#include "kinds/morton/list.h"

/* New and empty; the leaf has room for `count` points. */
block *list_new_leaf(list *list, int count);
block *list_new_node(list *list, int lane);
void list_retire_block(list *list, block *block);

/* These make the block at *link safe to change, by copying it if a snapshot can see it. The link's holder is owned. A
 * leaf is also copied if it has too little room for `count` points, or far too much. */
block *list_own_leaf(list *list, block **link, int count);
block *list_own_node(list *list, block **link);

/* Its leaf gets room for `more` points, unless it is full. */
void list_own_path(list *list, path *path, int more);

/* Splits the path's full block at `step` or, if there is no room above it, the node in the way. The path is then stale.
 */
void list_split(list *list, path *path, int step);

/* A key that falls to a leaf by the boundaries, but lies outside the cell that the leaf shares with its neighbour. */
typedef struct stray {
    boundary cut; /* between the key and the leaf */
    bool after;   /* the key is on its far side */
    int step;     /* of the block on the path that the key's own leaf should stand beside */
} stray;

bool list_strays(const list_format *format, const path *path, const double *key, stray *found);

/* Adds an empty leaf for a stray, or splits a node that is in the way. The path is then stale. */
void list_branch(list *list, path *path, const stray *stray);

/* After a removal from the path's leaf, joins blocks that have grown sparse. The path is then stale. */
void list_merge(list *list, path *path);
