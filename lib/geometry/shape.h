/* What the shapes of regions have in common: the prepared region, and the functions that each shape provides. */
#pragma once

#include "geometry/extent.h"
#include "geometry/outline.h"
#include "kernels/kernels.h"

typedef enum overlap { OVERLAP_NONE, OVERLAP_PART, OVERLAP_ALL } overlap;

/* One region, prepared for searching. {0} is the region that holds everything. */
typedef struct region {
    znear_shape shape;
    bool outside;

    /* Of a shape that is judged by gaps: the point that they are measured from. */
    probe centre;

    /* A ball. With eps, skip_beyond shrinks and take_within grows. */
    double radius;
    double skip_beyond, take_within; /* gaps from the centre */

    /* A box. With eps, margin is positive. */
    const double *low, *high;
    double margin;

    /* A geo box among unit vectors: a slab in z, and a wedge between two planes through the poles. */
    double z_low, z_high;
    double west_normal[2], east_normal[2];
    bool wide; /* over 180°, so the union of the half-spaces and not their intersection */

    /* A polygon, with at most one index of its edges. The region that was prepared owns that, and copies borrow it. */
    outline outline;
    rectangle bounds;
    struct edge_tree *edges;
    const struct strip_tree *strips;
} region;

/* A bit for each of up to 32 sets of points. */
typedef struct overlaps {
    uint32_t some; /* the set may have a point in the region */
    uint32_t all;  /* the set lies wholly in the region */
} overlaps;

/* How a shape keeps a region in a fence. What it keeps never changes or moves, and serves every space with the same
 * metric and dimension. */
typedef struct kept_shape {
    /* The bytes that init() fills: a multiple of 8. */
    size_t (*size)(const space *space, const znear_regions *regions, size_t which);
    znear_status (*init)(void *kept, const space *space, const znear_regions *regions, size_t which, extent *bounds);

    /* Agrees with test_rows(). */
    bool (*holds)(const void *kept, const space *space, const double *row);

    /* Points the shape's arrays at what was kept. */
    void (*source)(const void *kept, const space *space, znear_regions *regions);

    /* Only if the shape allocates. The last stands in for region_shape's init(), and lends what that would allocate. */
    void (*release)(void *kept);
    size_t (*bytes)(const void *kept);
    void (*lend)(const void *kept, const space *space, region *prepared);
} kept_shape;

/* What a shape must provide. Its functions ignore `outside`. */
typedef struct region_shape {
    /* Refuses region number `which` if its arrays are missing, or its numbers make no sense in the space. */
    znear_status (*check)(const space *space, const znear_regions *regions, size_t which);

    /* Sets the members of `prepared` that the shape uses. It may borrow the arrays of `regions`. */
    znear_status (*init)(region *prepared, const space *space, const znear_regions *regions, size_t which);

    /* Only if init() allocates. */
    void (*release)(region *prepared);
    size_t (*bytes)(const region *prepared);

    /* Which of `count` points lie in the region. They are `stride` doubles apart: the rows of a page, or one point. */
    slot_set (*test_rows)(const region *region, const space *space, const double *rows, size_t stride, int count);

    /* A shape has exactly one of the next two. The first judges a box of keys. The second judges the chosen `sets` of
     * points, given the least and the greatest gap from region->centre to each. */
    overlap (*judge_box)(const region *region, const space *space, const double *key_low, const double *key_high);
    overlaps (*judge_gaps)(const region *region, const double *near, const double *far, uint32_t sets);

    /* As znear_regions_map(). Hosts store the arrays in this order, so it must never change. */
    void (*map_arrays)(znear_regions *regions, znear_array_mapper *map, void *context);

    kept_shape kept;
} region_shape;

extern const region_shape ball_shape, box_shape, polygon_shape;
