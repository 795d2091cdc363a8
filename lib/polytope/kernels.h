/* Membership, compiled once per instruction set. Every variant gives the same answers. */
#pragma once

#include "polytope/tree.h"

typedef struct polytope_kernels {
    void (*contains)(const tree *tree, const double *points, size_t count, uint8_t *inside);
} polytope_kernels;
