/* What the command must know of the kind that the server chooses for an index. */
#pragma once

#include "base/text.h"

/* Above this dimension, an index is of a vector kind unless another is asked for. */
enum { MAX_MORTON_DIMENSION = 16 };

static inline const char *default_kind(const znear_client_config *config) {
    return config->dimension > MAX_MORTON_DIMENSION || config->metric == ZNEAR_CLIENT_DOT ? "auto" : "morton";
}

/* Whether the index is, or will be, one of vectors. */
static inline bool is_for_vectors(const znear_client_config *config, size_t dimension) {
    if (config->kind != NULL && strcmp(config->kind, "auto") != 0)
        return strcmp(config->kind, "forest") == 0 || strcmp(config->kind, "kmeans") == 0;
    if (config->metric == ZNEAR_CLIENT_DOT) return true;
    return dimension > MAX_MORTON_DIMENSION &&
           (config->metric == ZNEAR_CLIENT_L2 || config->metric == ZNEAR_CLIENT_COSINE);
}

static inline bool rounds_to_floats(const znear_client_config *config, size_t dimension) {
    return config->precision == ZNEAR_CLIENT_SINGLE_PRECISION && is_for_vectors(config, dimension);
}
