/* An index of an outline's edges, for exact tests of points and rectangles. It borrows the outline's arrays.
 *
 * A test cannot fail: without memory it is only slower. */
#pragma once

#include "geometry/shape.h"
#include "geometry/walk.h"

typedef struct edge_tree edge_tree;

/* Takes time proportional to the vertices. The tree refines itself where it is asked, so it takes one thread at a
 * time. NULL if memory ran out. */
edge_tree *edge_tree_new(const outline *outline, isa isa);

/* A tree that is refined everywhere, and never changes, so any threads may share it. NULL if memory ran out. */
edge_tree *edge_tree_new_frozen(const outline *outline, isa isa);

void edge_tree_free(edge_tree *tree);          /* accepts NULL */
size_t edge_tree_bytes(const edge_tree *tree); /* accepts NULL */

/* As outline_bounds(). */
rectangle edge_tree_bounds(const edge_tree *tree);

bool edge_tree_holds(edge_tree *tree, const double *point);

/* Which of the chosen points, which lie within the bounds, are inside. It is fastest when they are close together. */
slot_set edge_tree_holds_each(edge_tree *tree, const point_columns *points, slot_set chosen);

/* Of a box within the bounds. OVERLAP_PART promises nothing. */
overlap edge_tree_judge(edge_tree *tree, const rectangle *box);
