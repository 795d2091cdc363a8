#include "kinds/vectors/vectors.h"

#include "kinds/vectors/delta_store.h"
#include "kinds/vectors/forest.h"
#include "kinds/vectors/listing.h"
#include "kinds/vectors/training.h"

static znear_status vector_build(base *base, index_context *context, rebuild_input *input) {
    vector_base *self = (vector_base *)base;
    uint32_t *order = znear_malloc(input->count * sizeof *order);
    if (order == NULL) return FAIL_MEMORY();
    for (uint32_t row = 0; row < input->count; row++) order[row] = row;
    znear_status status =
        input->count >= LEAST_TO_LEARN ? training_apply(context, input, &self->index, order) : ZNEAR_OK;
    if (status == ZNEAR_OK) status = base_fill(base, input, order);
    base->bytes += self->index.bytes + (context->training != NULL ? context->training->size : 0);
    znear_free(order);
    return status;
}

static void vector_release(base *base) {
    candidate_index_release(&((vector_base *)base)->index);
}

static void vector_explain(const base *base, znear_method *method) {
    const candidate_index *index = &((const vector_base *)base)->index;
    const znear_tuning *tuning = &base->context->tuning;
    if (index->quantizer == NULL) {
        EXPLAIN(method, "under %d points, so an exact scan answers every query", LEAST_TO_LEARN);
        return;
    }
    static const char *const trees[] = {"rotated trees", "reflected trees", "random-axis trees"};
    bool is_forest = index->quantizer == &forest_quantizer;
    EXPLAIN(method,
            "%s with %zu %s and %d-bit codes, in which a search with a recall goes as far as its query needs. With no "
            "recall or checks, a scan of %d principal components answers exactly",
            index->quantizer->name,
            is_forest ? (size_t)(tuning->trees != 0 ? tuning->trees : DEFAULT_TREES) : index->centre_count,
            is_forest ? trees[tuning->variant] : "cells", index->file.format.bits, index->book.size);
}

static const base_kind vector_base_kind = {.size = sizeof(vector_base),
                                           .build = vector_build,
                                           .release = vector_release,
                                           .reader = &vector_reader,
                                           .recent = &delta_store_kind,
                                           .listing_limit = vector_listing_limit,
                                           .explain = vector_explain};

static guarantee vector_guarantee(const index_context *context, const knn_limits *limits, size_t k) {
    (void)context;
    (void)k;
    if (limits->checks > 0) return (guarantee){ZNEAR_BUDGET, (double)limits->checks};
    return limits->recall > 0 && !limits->exact ? (guarantee){ZNEAR_RECALL, limits->recall}
                                                : guarantee_of_eps(limits->eps);
}

static znear_status kmeans_validate(znear_config *config, znear_tuning *taken) {
    (void)taken;
    return config->metric == ZNEAR_L2 || config->metric == ZNEAR_COSINE || config->metric == ZNEAR_DOT
               ? ZNEAR_OK
               : FAIL(ZNEAR_EINVAL,
                      "the kinds for vectors take only the metrics dot, l2 and cosine; kdtree takes the others, in "
                      "up to %d dimensions",
                      MAX_DIMS);
}

static znear_status forest_validate(znear_config *config, znear_tuning *taken) {
    znear_tuning *given = &config->tuning;
    taken->trees = given->trees != 0 ? given->trees : DEFAULT_TREES;
    taken->variant = given->variant;
    given->trees = 0;
    given->variant = 0;
    if (taken->trees < 1 || taken->trees > MOST_TREES)
        return FAIL(ZNEAR_EINVAL, "a forest has 1 to %d trees, not %d", MOST_TREES, taken->trees);
    if ((unsigned)taken->variant > ZNEAR_RANDOM_AXIS)
        return FAIL(ZNEAR_EINVAL, "there is no variant %d", (int)taken->variant);
    return kmeans_validate(config, taken);
}

static znear_status auto_vectors_validate(znear_config *config, znear_tuning *taken) {
    TRY(auto_validate(config, taken));
    return kmeans_validate(config, taken);
}

#define FOR_VECTORS                                                                                                    \
    .max_dimension = ZNEAR_MAX_DIMENSION, .is_vectors = true, .guarantee = vector_guarantee,                           \
    .check_training = training_check, LAYERED(vector_base_kind)

const kind kmeans_kind = {.name = "kmeans", .validate = kmeans_validate, FOR_VECTORS};
const kind forest_kind = {.name = "forest", .validate = forest_validate, FOR_VECTORS};
const kind auto_vectors_kind = {.name = "auto", .validate = auto_vectors_validate, FOR_VECTORS};
