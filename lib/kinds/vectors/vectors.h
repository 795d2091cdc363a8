/* The kinds for feature vectors: `kmeans`, `forest`, and `auto`, which is k-means. Each is layered, with a base
 * of full pages under a candidate index, and a delta store of recent points. */
#pragma once

#include "kinds/layered/base.h"
#include "kinds/vectors/candidate_index.h"

/* Fewer points than this are just measured, one and all. */
enum { LEAST_TO_LEARN = 2000 };

typedef struct vector_base {
    base base;
    candidate_index index; /* has no coarse quantizer if the points are too few */
} vector_base;

extern const kind_reader vector_reader;
