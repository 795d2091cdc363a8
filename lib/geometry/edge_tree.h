/* A prepared polygon: exact tests of points and rectangles against a union of parts, each of which is a set of closed
 * rings under the even-odd rule. The boundary is inside.
 *
 * It knows only the plane, and borrows nothing, so it can outlive the request that gave it. It refines itself where it
 * is asked, so it takes one thread at a time. A test cannot fail: without memory it is only slower. */
#pragma once

#include "geometry/shape.h"

typedef struct edge_tree edge_tree;

/* Closed. */
typedef struct rectangle {
    double low[2], high[2];
} rectangle;

/* Writes a vertex or a row as x and y. */
typedef void plane_projection(const void *context, const double *point, double *xy);

/* Prepares region `which` of checked polygons, in time proportional to its vertices. NULL if memory ran out. */
edge_tree *edge_tree_new(const znear_polygons *polygons, size_t which, plane_projection *project, const void *context);
void edge_tree_free(edge_tree *tree);
size_t edge_tree_bytes(const edge_tree *tree);

/* Holds every vertex. The least and the greatest y are those of vertices. */
rectangle edge_tree_bounds(const edge_tree *tree);

/* A bit for each of up to 32 points that is inside. It is fastest when they are close together. */
uint32_t edge_tree_holds(edge_tree *tree, const double (*points)[2], int count);

/* OVERLAP_PART promises nothing. The sides may be infinite. */
overlap edge_tree_judge(edge_tree *tree, const rectangle *box);

/* Where item `which` starts, in a list that gives where each ends. */
INLINE size_t start_of(const uint64_t *ends, size_t which) {
    return which == 0 ? 0 : ends[which - 1];
}
