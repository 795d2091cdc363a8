/* The hot loop of radius searches among blocks, compiled once per instruction set. */
#pragma once

#include "kinds/morton/search/block_tree.h"

typedef struct radius_kernels {
    /* Answers the queries of the batch from *next on, and advances that. It returns early at a query that single
     * precision cannot decide. */
    znear_status (*within)(search *search, const block_tree *blocks, const radius_batch *batch, size_t *next);
} radius_kernels;
