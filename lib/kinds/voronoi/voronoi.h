/* The `voronoi` kind: an approximate Voronoi diagram, lifted.
 *
 * Lift each point p to the plane 2p·x - |p|². The highest plane above x is that of x's nearest point. A cube around the
 * data is halved, axis by axis, until each cell has a few representatives whose upper envelope is high enough:
 *
 * Invariant: for every x in a cell and every point p, some representative r has |x - r| <= (1 + eps) |x - p|.
 *
 * A query finds its cell in nested tables, and shoots one vertical ray at the cell's planes. All else is asked of the
 * kd-tree that holds the records. */
#pragma once

#include "kinds/kdtree/kdtree.h"

enum { VORONOI_DIMS = 4, MOST_FACETS = 64, PLACE_BITS = 32 /* per axis */ };

/* Nearer than this, in units of the cube, the rounding of the builder's coordinates could matter. */
#define LEAST_PROVEN 0x1p-30

/* The number of a cache line of `lines`, times 16, plus the bits per axis of the table that starts there; with 0 bits a
 * cell does. NO_CELL where the builder gave up. */
typedef uint32_t diagram_link;

enum { NO_CELL = 0, LINK_BITS = 4 };

/* A cell holds `count` coordinates for each axis, as many ids, and as many 32-bit rows. With the ids here, most queries
 * read nothing else. */
typedef struct diagram_cell {
    int64_t count;
    double numbers[];
} diagram_cell;

INLINE size_t cell_bytes(int dims, size_t count) {
    return sizeof(diagram_cell) + count * (sizeof(double) * (dims + 1) + sizeof(uint32_t));
}

typedef struct voronoi {
    kdtree tree;
    const struct voronoi_kernels *kernels;
    double low[VORONOI_DIMS], scale; /* take a point into the unit cube */
    double least_proven;             /* as a distance */
    diagram_link top;
    char *lines;
    size_t fetched_bytes; /* of a cell, before its size is known */
    size_t cells, abandoned_cells, planes;
} voronoi;

INLINE int link_bits(diagram_link link) {
    return (int)(link % (1 << LINK_BITS));
}

INLINE void *link_target(const char *lines, diagram_link link) {
    return (char *)lines + (size_t)(link >> LINK_BITS) * CACHE_LINE;
}

/* Adds the diagram to a kd-tree of the same input. */
znear_status diagram_build(voronoi *self, const znear_tuning *tuning, rebuild_input *input);

typedef struct voronoi_kernels {
    /* Answers a batch with k = 1. The count is 0 for a query that the diagram does not decide. */
    void (*shoot)(const voronoi *self, search *search, const knn_batch *batch);
} voronoi_kernels;
