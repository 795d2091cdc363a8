/* Finding a position in any version of a list.
 *
 * Invariant: each leaf is a cell of the order, and the largest one that holds no other leaf's points. So the leaves are
 * those of a compressed binary trie, a boundary is known by its height alone, and a position that is in no leaf's cell
 * lies in a gap between two. */
#pragma once

#include "kinds/morton/list/kernels.h"

INLINE void position_of(const list_format *format, const double *point, uint64_t tie, position *at) {
    space_keys(format->space, point, 0, 1, at->key);
    at->tie = tie;
}

bool leaf_covers_tie(const list_format *format, const block *leaf, const position *at);

/* Whether the position is in the leaf's cell. The leaf's box lies in that, so any corner stands for it. */
INLINE bool leaf_covers(int dims, const list_format *format, const block *leaf, const position *at) {
    if (UNLIKELY(leaf->height < LOWEST_KEY_HEIGHT)) return leaf_covers_tie(format, leaf, at);
    return key_height(dims, at->key, block_low(leaf, dims)) < leaf->height;
}

/* A position in the cell of a leaf that is not empty. */
void leaf_anchor(const list_format *format, const block *leaf, position *anchor);

/* Finds the leaf whose cell holds the position, and returns true. Or else, of the leaves on either side of its gap,
 * the one that shares more bits with it, and sets *gap to how it lies to that. */
bool list_seek(const list_format *format, const block *root, const position *at, path *path, difference *gap);

/* Moves a path to the next leaf, or with a `step` of -1 the previous one. False if there is none. */
bool path_step(int dims, path *path, int step);

/* The record at this point with this tie, which must exist in that version of the list. */
point_ref list_find(const list_format *format, const block *root, const double *point, uint64_t tie);
