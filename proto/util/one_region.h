/* One zone's region, in a form that the server and the clients share. It borrows its arrays. */
#pragma once

#include <stdint.h>

/* As in Regions.shapes. */
typedef enum region_kind { REGION_BALL = 1, REGION_BOX, REGION_POLYGON } region_kind;

typedef struct one_region {
    region_kind kind;
    const double *points; /* a ball's centre, a box's low corner, or a polygon's vertices */
    const double *extent; /* a ball's radius, or a box's high corner */
    uint64_t vertex_count, ring_count, part_count;
    const uint64_t *ring_ends, *part_ends; /* they count from this region's start */
} one_region;
