/* The coarse quantizer of the `kmeans` kind, and the clustering that finds its centres. */
#pragma once

#include "kinds/vectors/candidate_index.h"

extern const coarse_quantizer kmeans_quantizer;

size_t kmeans_centre_count(size_t points);

/* Fills `centres` with the codes of k centres of `count` codes. */
znear_status kmeans_cluster(const codebook *book, const char *blocks, size_t count, const rebuild_input *input,
                            char *centres, size_t k);
