/* The `kdtree` kind, which is also what `auto` is in few dimensions. */
#include "kinds/kdtree/kdtree.h"

static source source_of(const search *search) {
    const kdtree *tree = (const kdtree *)search->structure;
    return (source){.format = &tree->format, .root = tree->root};
}

static znear_status kdtree_nearest(search *search, const asking *asked) {
    source source = source_of(search);
    return source_nearest(search, &source, asked);
}

static znear_status kdtree_open_nearest(search *search, const reach *reach, const double *point, cursor **out) {
    source source = source_of(search);
    return source_open_nearest(search, &source, reach, point, out);
}

static znear_status kdtree_open_range(search *search, const region *region, cursor **out) {
    source source = source_of(search);
    return source_open_range(search, &source, region, out);
}

static void kdtree_explain(const base *base, znear_method *method) {
    EXPLAIN(method, "a sliding-midpoint kd-tree of %zu leaves, which answers every query", folio_pages(&base->folio));
}

const reader kdtree_reader = {kdtree_nearest, kdtree_open_nearest, kdtree_open_range};

static const base_kind kdtree_base = {.size = sizeof(kdtree),
                                      .build = kdtree_build,
                                      .reader = &kdtree_reader,
                                      .recent = &morton_kind,
                                      .explain = kdtree_explain};

const kind kdtree_kind = {.name = "kdtree", .max_dimension = MAX_DIMS, LAYERED(kdtree_base)};
const kind auto_kdtree_kind = {.name = "auto", .max_dimension = MAX_DIMS, .admit = auto_admit, LAYERED(kdtree_base)};
