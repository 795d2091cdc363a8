/* The public calls, and the checking of their arguments. */
#include <float.h>

#include "kernels/kernels.h"
#include "polytope/kernels.h"
#include "polytope/ray.h"

ISA_TABLE(polytope_kernels, membership_kernels);

struct znear_polytope {
    const polytope_kernels *kernels;
    tree tree;
    halfspaces given;
    double eps;
    int facets;
    size_t bytes;
    double rows[];
};

/* The first of `count` rows with a number that is larger than `most` or is NaN; `count` if there is none. */
static size_t find_wild_row(const double *values, size_t count, size_t width, double most) {
    size_t at = 0;
    while (at < count * width && fabs(values[at]) <= most) at++;
    return at == count * width ? count : at / width;
}

static znear_status check_config(const znear_polytope_config *config) {
    int dims = config->dimension;
    if (dims < 1 || dims > MAX_AXES)
        return FAIL(dims < 1 ? ZNEAR_EINVAL : ZNEAR_ELIMIT, "a polytope has 1 to %d dimensions, not %d", MAX_AXES,
                    dims);
    if (!(config->eps > 0 && isfinite(config->eps)))
        return FAIL(ZNEAR_EINVAL, "eps must be a distance above 0, not %g", config->eps);
    if (config->facets < 0 || config->facets > ZNEAR_MAX_FACETS)
        return FAIL(config->facets < 0 ? ZNEAR_EINVAL : ZNEAR_ELIMIT, "a leaf has 1 to %d facets, not %d",
                    ZNEAR_MAX_FACETS, config->facets);
    if (config->count > ZNEAR_MAX_HALFSPACES)
        return FAIL(ZNEAR_ELIMIT, "a polytope has at most %d halfspaces, not %zu", ZNEAR_MAX_HALFSPACES, config->count);
    if (config->count == 0 || config->halfspaces == NULL)
        return FAIL(ZNEAR_EINVAL, "the polytope is unbounded: it has no halfspaces");
    size_t width = (size_t)dims + 1, wild = find_wild_row(config->halfspaces, config->count, width, DBL_MAX);
    if (wild < config->count) return FAIL(ZNEAR_EINVAL, "row %zu: a halfspace's numbers must be finite", wild);
    for (size_t i = 0; i < config->count; i++) {
        const double *row = config->halfspaces + i * width;
        if (row[dims] < 0 && largest_size(dims, row) == 0)
            return FAIL(ZNEAR_EINVAL, "the polytope is empty: row %zu says that 0 <= %g", i, row[dims]);
    }
    return ZNEAR_OK;
}

znear_status znear_polytope_new(const znear_polytope_config *config, znear_polytope **out) {
    *out = NULL;
    const kernels *shared;
    TRY(check_config(config));
    TRY(kernels_select(&shared));
    build_budget budget = {.max_steps = config->max_steps != 0 ? config->max_steps : ZNEAR_DEFAULT_BUILD_STEPS,
                           .max_bytes = config->max_bytes != 0 ? config->max_bytes : SIZE_MAX,
                           .watch = config->watch};
    size_t row_bytes = config->count * (config->dimension + 1) * sizeof(double);
    budget.bytes = sizeof(znear_polytope) + row_bytes;
    TRY(budget_keep(&budget, GAUGE_OVERRUN * sizeof(double)));
    znear_polytope *made = znear_malloc(sizeof *made + row_bytes);
    if (made == NULL) return FAIL_MEMORY();
    made->kernels = membership_kernels[shared->isa];
    made->given =
        (halfspaces){config->dimension, (int)config->count, memcpy(made->rows, config->halfspaces, row_bytes)};
    made->eps = config->eps;
    made->facets = config->facets != 0 ? config->facets : ZNEAR_DEFAULT_FACETS;
    znear_status status = tree_build(&made->tree, &made->given, made->eps, made->facets, &budget);
    made->bytes = budget.bytes;
    if (status == ZNEAR_OK)
        *out = made;
    else
        znear_polytope_free(made);
    return status;
}

void znear_polytope_free(znear_polytope *polytope) {
    if (polytope == NULL) return;
    tree_destroy(&polytope->tree);
    znear_free(polytope);
}

void znear_polytope_describe(const znear_polytope *polytope, znear_polytope_info *info) {
    const halfspaces *given = &polytope->given;
    *info = (znear_polytope_info){
        .config = {given->dims, given->rows, (size_t)given->count, polytope->eps, polytope->facets, UINT64_MAX},
        .leaves = polytope->tree.leaf_count,
        .bytes = polytope->bytes,
        .depth = polytope->tree.depth,
        .fullest_leaf = polytope->tree.fullest_leaf,
    };
}

znear_status znear_polytope_contains(const znear_polytope *polytope, const double *points, size_t count,
                                     uint8_t *inside) {
    size_t wild = find_wild_row(points, count, (size_t)polytope->given.dims, ZNEAR_MAX_COORDINATE);
    if (wild < count)
        return FAIL(ZNEAR_EINVAL, "row %zu: coordinates must be finite and at most %g in size", wild,
                    ZNEAR_MAX_COORDINATE);
    polytope->kernels->contains(&polytope->tree, points, count, inside);
    return ZNEAR_OK;
}

static znear_status check_rays(const znear_polytope *polytope, const znear_rays *rays) {
    int dims = polytope->given.dims;
    uint8_t inside = 0;
    if (rays->origin == NULL || znear_polytope_contains(polytope, rays->origin, 1, &inside) != ZNEAR_OK || !inside)
        return FAIL(ZNEAR_EINVAL, "the origin of the rays is not a point inside the polytope");
    for (size_t i = 0; i < rays->count; i++) {
        const double *direction = rays->directions + i * dims;
        if (find_wild_row(direction, 1, (size_t)dims, DBL_MAX) == 0 || largest_size(dims, direction) == 0)
            return FAIL(ZNEAR_EINVAL, "row %zu: a direction must be finite and not zero", i);
    }
    return ZNEAR_OK;
}

znear_status znear_polytope_shoot(const znear_polytope *polytope, const znear_rays *rays, double *distances,
                                  uint32_t *halfspaces) {
    enum { RAYS_PER_LOOK = 64 };

    TRY(check_rays(polytope, rays));
    for (size_t i = 0; i < rays->count; i++) {
        if (i % RAYS_PER_LOOK == RAYS_PER_LOOK - 1) TRY(watch_check(rays->watch));
        ray_shoot(&polytope->tree, &polytope->given, rays->origin, rays->directions + i * polytope->given.dims,
                  &distances[i], &halfspaces[i]);
    }
    return ZNEAR_OK;
}
