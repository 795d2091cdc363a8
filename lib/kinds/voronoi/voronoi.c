#include "kinds/voronoi/voronoi.h"

#include "kinds/search/top_k.h"

ISA_TABLE(voronoi_kernels, voronoi_kernel_table);

static znear_status voronoi_validate(znear_config *config, znear_tuning *taken) {
    znear_tuning *given = &config->tuning;
    if (config->metric != ZNEAR_L2)
        return FAIL(ZNEAR_EINVAL, "an index of kind voronoi takes only the metric l2, and so no geo points");
    taken->eps = given->eps != 0 ? given->eps : 0.1;
    taken->facets = given->facets != 0 ? given->facets : 2 << MAX(config->dimension, 2);
    given->eps = 0;
    given->facets = 0;
    if (!(taken->eps >= 0.001 && taken->eps <= 100))
        return FAIL(ZNEAR_EINVAL, "the eps of a diagram must be 0.001 to 100, not %g", taken->eps);
    if (taken->facets < 2 || taken->facets > MOST_FACETS)
        return FAIL(ZNEAR_EINVAL, "a cell must have room for 2 to %d facets, not %d", MOST_FACETS, taken->facets);
    return ZNEAR_OK;
}

static znear_status voronoi_build(base *base, index_context *context, rebuild_input *input) {
    voronoi *self = (voronoi *)base;
    self->kernels = voronoi_kernel_table[context->space.kernels->isa];
    TRY(kdtree_build(base, context, input));
    return diagram_build(self, &context->tuning, input);
}

static void voronoi_release(base *base) {
    znear_free(((voronoi *)base)->lines);
}

static bool diagram_serves(const index_context *context, const knn_limits *limits, size_t k) {
    return k == 1 && !limits->exact && (limits->eps == 0 || limits->eps >= context->tuning.eps);
}

static guarantee voronoi_guarantee(const index_context *context, const knn_limits *limits, size_t k) {
    return guarantee_of_eps(diagram_serves(context, limits, k) ? MAX(limits->eps, context->tuning.eps) : limits->eps);
}

static znear_status voronoi_nearest(search *search, const knn_batch *batch) {
    const voronoi *self = (const voronoi *)search->impl;
    if (!diagram_serves(search->context, batch->limits, (size_t)batch->k)) {
        search->exact_path += batch->count;
        return kdtree_reader.nearest(search, batch);
    }
    if (search_should_stop(search, (uint32_t)MIN(batch->count, 512))) return FAIL_STOPPED();
    self->kernels->shoot(self, search, batch);
    for (size_t query = 0; query < batch->count; query++) {
        if (batch->counts[query] > 0) continue;
        search->exact_path++;
        TRY(nearest_for_part(&kdtree_reader, search, batch, query, 1));
    }
    return ZNEAR_OK;
}

static znear_status voronoi_open_nearest(search *search, const knn_limits *limits, const double *point,
                                         hit_cursor **out) {
    search->exact_path++;
    return kdtree_reader.open_nearest(search, limits, point, out);
}

static znear_status voronoi_open_range(search *search, const region *region, hit_cursor **out) {
    return kdtree_reader.open_range(search, region, out);
}

static znear_status voronoi_within(search *search, const radius_batch *batch) {
    return kdtree_reader.within(search, batch);
}

static void voronoi_explain(const base *base, znear_method *method) {
    const voronoi *self = (const voronoi *)base;
    EXPLAIN(method,
            "%zu cells of up to %d planes, %zu in all, answer k = 1. The exact path answers k > 1, a smaller eps, "
            "streams, pages, "
            "ranges, and queries far from the data, in %zu cells left unbuilt, or whose answer fails the filter",
            self->cells, base->context->tuning.facets, self->planes, self->abandoned_cells);
}

static const kind_reader voronoi_reader = {voronoi_nearest, voronoi_open_nearest, voronoi_open_range, voronoi_within};

static const base_kind voronoi_base = {.size = sizeof(voronoi),
                                       .build = voronoi_build,
                                       .release = voronoi_release,
                                       .reader = &voronoi_reader,
                                       .recent = &morton_kind,
                                       .has_summaries = true,
                                       .explain = voronoi_explain};

const kind voronoi_kind = {.name = "voronoi",
                           .max_dimension = VORONOI_DIMS,
                           .validate = voronoi_validate,
                           .guarantee = voronoi_guarantee,
                           LAYERED(voronoi_base)};
