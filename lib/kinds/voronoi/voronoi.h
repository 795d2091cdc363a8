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

/* An offset into `words` in pairs, which is even, plus 1 if a table lies there and not a cell. NO_CELL where the
 * builder gave up. */
typedef uint32_t diagram_link;

enum { NO_CELL = 0, WORDS_PER_LINK = 2 };

/* Then `count` floats for each axis, then as many rows. The floats are relative to the cube of `level` bits an axis
 * that holds the cell, and in units of its side. */
typedef struct diagram_cell {
    uint16_t count, level;
    single numbers[];
} diagram_cell;

typedef struct voronoi {
    kdtree tree;
    const struct voronoi_kernels *kernels;
    double low[VORONOI_DIMS], scale; /* take a point into the unit cube */
    double least_proven;             /* as a distance */
    int top_bits;                    /* per axis, of the first table */
    diagram_link top;
    uint32_t *words;
    size_t cells, abandoned_cells, planes;
} voronoi;

/* Per axis, of every table but the first, which then fills at most a cache line. */
INLINE int table_bits(int dims) {
    return dims <= 2 ? 4 / dims : 1;
}

INLINE const uint32_t *link_target(const uint32_t *words, diagram_link link) {
    return words + (size_t)(link & ~1U) * WORDS_PER_LINK;
}

/* Adds the diagram to a kd-tree of the same cargo. */
znear_status diagram_build(voronoi *self, const znear_tuning *tuning, cargo *cargo);

typedef struct voronoi_kernels {
    /* Answers a batch with k = 1. The count is 0 for a query that the diagram does not decide. */
    void (*shoot)(const voronoi *self, search *search, const asking *asked);
} voronoi_kernels;
