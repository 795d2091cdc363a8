/* Exact tests of one edge of an outline. An edge is four doubles: the x and y of its start, and those of its end. */
#pragma once

#include <float.h>

#include "geometry/orientation.h"
#include "geometry/outline.h"
#include "space/space.h"

/* A zone may have vertices beyond the floats, and still be asked about a space that rounds. */
INLINE double outline_round(const outline *outline, double coordinate) {
    return UNLIKELY(outline->rounds) ? round_to_float(MIN(MAX(coordinate, -FLT_MAX), FLT_MAX)) : coordinate;
}

/* Writes the straight edge between any two vertices. */
INLINE const double *outline_chord(const outline *outline, size_t from, size_t to, double *chord) {
    for (int axis = 0; axis < 2; axis++) {
        chord[axis] = outline_round(outline, outline->vertices[2 * from + axis]);
        chord[2 + axis] = outline_round(outline, outline->vertices[2 * to + axis]);
    }
    return chord;
}

/* The answer may lie in `spare`, which has room for an edge. */
INLINE const double *outline_edge(const outline *outline, size_t number, double *spare) {
    if (UNLIKELY(outline->rounds)) return outline_chord(outline, number, number + 1, spare);
    return outline->vertices + 2 * number;
}

INLINE bool rectangle_holds(const rectangle *box, const double *point) {
    return (point[0] >= box->low[0]) & (point[0] <= box->high[0]) & (point[1] >= box->low[1]) &
           (point[1] <= box->high[1]);
}

INLINE bool rectangle_covers(const rectangle *outer, const rectangle *inner) {
    return rectangle_holds(outer, inner->low) && rectangle_holds(outer, inner->high);
}

/* If they do not meet, a low side of the answer is above its high side. */
INLINE rectangle rectangle_shared(const rectangle *a, const rectangle *b) {
    return (rectangle){{MAX(a->low[0], b->low[0]), MAX(a->low[1], b->low[1])},
                       {MIN(a->high[0], b->high[0]), MIN(a->high[1], b->high[1])}};
}

INLINE rectangle rectangle_of_nothing(void) {
    return (rectangle){{INFINITY, INFINITY}, {-INFINITY, -INFINITY}};
}

INLINE void rectangle_widen(rectangle *box, const double *point) {
    for (int axis = 0; axis < 2; axis++) {
        box->low[axis] = MIN(box->low[axis], point[axis]);
        box->high[axis] = MAX(box->high[axis], point[axis]);
    }
}

INLINE bool edge_straddles(const double *edge, int axis, double value) {
    return (edge[axis] > value) != (edge[2 + axis] > value);
}

INLINE bool edge_spans(const double *edge, int axis, double low, double high) {
    return (MIN(edge[axis], edge[2 + axis]) <= high) & (MAX(edge[axis], edge[2 + axis]) >= low);
}

INLINE bool edge_holds(const double *edge, const double *point) {
    return edge_spans(edge, 1, point[1], point[1]) && edge_spans(edge, 0, point[0], point[0]) &&
           orientation(edge, edge + 2, point) == 0;
}

/* Whether a ray along x crosses the edge, from a point that is not on it. */
INLINE bool edge_crosses_ray(const double *edge, const double *point) {
    return edge_straddles(edge, 1, point[1]) && (orientation(edge, edge + 2, point) > 0) == (edge[3] > edge[1]);
}

INLINE bool edge_touches(const double *edge, const rectangle *box) {
    if (!edge_spans(edge, 0, box->low[0], box->high[0]) || !edge_spans(edge, 1, box->low[1], box->high[1]))
        return false;
    if (rectangle_holds(box, edge)) return true;
    bool rises = edge[3] > edge[1], advances = edge[2] > edge[0];
    double leftmost[] = {rises ? box->low[0] : box->high[0], advances ? box->high[1] : box->low[1]};
    double rightmost[] = {rises ? box->high[0] : box->low[0], advances ? box->low[1] : box->high[1]};
    return orientation(edge, edge + 2, leftmost) >= 0 && orientation(edge, edge + 2, rightmost) <= 0;
}
