/* Walks from the low corner of a leaf of an edge tree to points in it: first along y, and then along x. A point is in a
 * part if the corner is and the walk crosses the part's edges an even number of times, or the other way round.
 *
 * Walks are made as if every point were moved by (e, e²) for an infinitesimal e, so they never meet a vertex or run
 * along an edge. The boundary is tested apart. */
#pragma once

#include "geometry/edge.h"
#include "kernels/kernels.h"

/* A leaf's entries are grouped by part. Each is the number of an edge, and these flags. */
enum { ENDS_PART = 1 << 30, CORNER_INSIDE = 1 << 29 /* set only with ENDS_PART */, EDGE_MASK = CORNER_INSIDE - 1 };

_Static_assert((int)ZNEAR_MAX_VERTICES <= EDGE_MASK, "an entry has room for any edge");

typedef struct walk {
    const outline *outline;
    const uint32_t *entries;
    uint32_t count;
    const double *corner;
} walk;

INLINE bool left_when_moved(const double *edge, const double *point) {
    int side = orientation(edge, edge + 2, point);
    if (side != 0) return side > 0;
    return edge[1] != edge[3] ? edge[1] > edge[3] : edge[2] > edge[0];
}

/* Whether a step along `axis` crosses the edge. */
INLINE bool step_crosses(const double *edge, int axis, const double *from, const double *to) {
    return edge_straddles(edge, 1 - axis, from[1 - axis]) && left_when_moved(edge, from) != left_when_moved(edge, to);
}

/* Exact. */
bool walk_ends_inside(const walk *walk, const double *point);

/* Up to 32 points, by axis. Those that are not used must still be numbers. */
typedef struct point_columns {
    ALIGNED double at[2][PAGE_SLOTS];
} point_columns;

/* The same answers with few branches. They leave the points that are close to an edge's line to walk_ends_inside(). */
typedef struct walk_kernels {
    bool (*one)(const walk *walk, const double *point);
    slot_set (*many)(const walk *walk, const point_columns *points, slot_set chosen);

    /* A bit for each of 32 values that is above the limit. */
    slot_set (*above)(const double *values, double limit);
} walk_kernels;

const walk_kernels *walk_kernels_for(isa isa);
