/* A tree of slanted boxes around runs of an outline's edges: Ballard's strip tree.
 *
 * It tells long edges apart that lie side by side at a slant, which upright cells cannot. It never changes, and serves
 * its outline whether or not that rounds. */
#pragma once

#include "geometry/outline.h"

typedef struct strip_tree strip_tree;

typedef enum strip_answer { STRIPS_NO, STRIPS_YES, STRIPS_GAVE_UP } strip_answer;

/* NULL if memory ran out. Release it with znear_free(). */
strip_tree *strip_tree_new(const outline *outline);
size_t strip_tree_bytes(const strip_tree *tree); /* accepts NULL */

/* As outline_holds() and outline_touches(), but they give up after looking at about `effort` boxes and edges. */
strip_answer strip_tree_holds(const strip_tree *tree, const outline *outline, const double *point, size_t effort);
strip_answer strip_tree_touches(const strip_tree *tree, const outline *outline, const rectangle *box, size_t effort);
