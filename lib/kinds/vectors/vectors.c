#include "kinds/vectors/vectors.h"

static znear_status vector_build(base *base, ground *ground, cargo *cargo) {
    vector_base *self = (vector_base *)base;
    uint32_t *order = znear_malloc(cargo->count * sizeof *order);
    if (order == NULL) return FAIL_MEMORY();
    for (uint32_t row = 0; row < cargo->count; row++) order[row] = row;
    znear_status status =
        cargo->count >= LEAST_TO_LEARN ? training_apply(ground, cargo, &self->finder, order) : ZNEAR_OK;
    if (status == ZNEAR_OK) status = base_fill(base, cargo, order);
    base->bytes += self->finder.bytes + (ground->training != NULL ? ground->training->size : 0);
    znear_free(order);
    return status;
}

static void vector_release(base *base) {
    finder_release(&((vector_base *)base)->finder);
}

static void vector_explain(const base *base, znear_method *method) {
    const finder *finder = &((const vector_base *)base)->finder;
    const znear_tuning *tuning = &base->ground->tuning;
    if (finder->router == NULL) {
        EXPLAIN(method, "under %d points, so an exact scan answers every query", LEAST_TO_LEARN);
        return;
    }
    int level = MIN(level_of_recall(target_recall(tuning)), LEVELS - 1);
    effort effort = effort_at_level(finder, level, 10);
    static const char *const trees[] = {"rotated trees", "reflected trees", "random-axis trees"};
    bool grows_trees = finder->router == &forest_router;
    method->recall = finder->calibration.recalls[level];
    EXPLAIN(method,
            "%s with %zu %s and %d-byte codes; for 10 neighbours at a recall of %g it checks about %u codes and "
            "measures %u points. With no recall or checks, a pruned scan answers exactly",
            finder->router->name,
            grows_trees ? (size_t)(tuning->trees != 0 ? tuning->trees : DEFAULT_TREES) : finder->centre_count,
            grows_trees ? trees[tuning->variant] : "cells", finder->book.size, target_recall(tuning), effort.checks,
            effort.rerank);
}

static const base_kind vector_base_kind = {.size = sizeof(vector_base),
                                           .build = vector_build,
                                           .release = vector_release,
                                           .reader = &vector_reader,
                                           .recent = &ledger_kind,
                                           .explain = vector_explain};

static promise vector_promise(const ground *ground, const reach *reach, size_t k) {
    (void)ground;
    (void)k;
    if (reach->checks > 0) return (promise){ZNEAR_BUDGET, (double)reach->checks};
    return reach->recall > 0 && !reach->exact ? (promise){ZNEAR_RECALL, reach->recall} : promise_of_eps(reach->eps);
}

static znear_status kmeans_admit(znear_config *config, znear_tuning *taken) {
    (void)taken;
    return config->metric == ZNEAR_L2 || config->metric == ZNEAR_COSINE
               ? ZNEAR_OK
               : FAIL(ZNEAR_EINVAL,
                      "the kinds for vectors take only the metrics l2 and cosine; kdtree takes any, in up to %d "
                      "dimensions",
                      MAX_DIMS);
}

static znear_status forest_admit(znear_config *config, znear_tuning *taken) {
    znear_tuning *given = &config->tuning;
    taken->trees = given->trees != 0 ? given->trees : DEFAULT_TREES;
    taken->variant = given->variant;
    given->trees = 0;
    given->variant = 0;
    if (taken->trees < 1 || taken->trees > MOST_TREES)
        return FAIL(ZNEAR_EINVAL, "a forest has 1 to %d trees, not %d", MOST_TREES, taken->trees);
    if ((unsigned)taken->variant > ZNEAR_RANDOM_AXIS)
        return FAIL(ZNEAR_EINVAL, "there is no variant %d", (int)taken->variant);
    return kmeans_admit(config, taken);
}

static znear_status auto_vectors_admit(znear_config *config, znear_tuning *taken) {
    TRY(auto_admit(config, taken));
    return kmeans_admit(config, taken);
}

#define FOR_VECTORS                                                                                                    \
    .max_dimension = ZNEAR_MAX_DIMENSION, .single = true, .promise = vector_promise, .judge_training = training_judge, \
    LAYERED(vector_base_kind)

const kind kmeans_kind = {.name = "kmeans", .admit = kmeans_admit, FOR_VECTORS};
const kind forest_kind = {.name = "forest", .admit = forest_admit, FOR_VECTORS};
const kind auto_vectors_kind = {.name = "auto", .admit = auto_vectors_admit, FOR_VECTORS};
