/* The edges of one polygon: a union of parts, each of which is a set of closed rings under the even-odd rule. The
 * boundary is inside.
 *
 * It knows only the plane, and borrows its arrays. The tests here read every edge; edge_tree.h and strip_tree.h give
 * the same answers sooner. */
#pragma once

#include "base/base.h"

/* Closed. */
typedef struct rectangle {
    double low[2], high[2];
} rectangle;

/* The arrays are those of a znear_polygons. An edge has the number of its first vertex. */
typedef struct outline {
    const double *vertices;
    const uint64_t *ring_ends, *part_ends;
    size_t first_part, end_part;
    bool rounds; /* each vertex counts as the nearest pair of floats */
} outline;

/* Where item `which` starts, in a list that gives where each ends. */
INLINE size_t start_of(const uint64_t *ends, size_t which) {
    return which == 0 ? 0 : ends[which - 1];
}

/* The first vertex of a part, which may be one past the last. */
INLINE size_t outline_part_start(const outline *outline, size_t part) {
    return start_of(outline->ring_ends, start_of(outline->part_ends, part));
}

INLINE size_t outline_vertex_count(const outline *outline) {
    return outline_part_start(outline, outline->end_part) - outline_part_start(outline, outline->first_part);
}

rectangle outline_bounds(const outline *outline);
bool outline_holds(const outline *outline, const double *point);

/* Whether an edge meets a finite box. */
bool outline_touches(const outline *outline, const rectangle *box);

/* A chain is the edges from vertex `first` to vertex `last` of one ring. This tells whether the point lies on it, and
 * otherwise flips *crossed for each edge that a ray from the point along x crosses. */
bool chain_holds(const outline *outline, size_t first, size_t last, const double *point, bool *crossed);
bool chain_touches(const outline *outline, size_t first, size_t last, const rectangle *box);
