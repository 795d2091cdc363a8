/* Start where the ray leaves the root, which is outside. While the tree turns the point away, step back to the plane
 * that it blames. No plane is crossed before the true exit, so neither is the answer; and the last point is one that
 * the tree validates. This is Newton's method on a convex function, and takes few steps. */
#include "polytope/ray.h"

/* The halfspace that refuses the point most firmly in its leaf, or NULL if the tree validates it. */
static const uint32_t *find_blame(const tree *tree, double *placed) {
    int dims = tree->frame.dims;
    tree_leaf leaf = tree_locate(tree, dims, placed);
    const double *gauges = tree->gauges + (size_t)leaf.first * dims;
    const uint32_t *blamed = NULL;
    double most = tree->limit;
    for (size_t i = 0; i < leaf.count; i++) {
        double value = 0;
        for (int k = 0; k < dims; k++) value += gauges[(size_t)k * leaf.count + i] * placed[k];
        if (value > most) {
            most = value;
            blamed = &tree->numbers[leaf.first + i];
        }
    }
    return blamed;
}

/* From the row as it was given, which is more exact than its gauge. */
static double distance_to_plane(int dims, const double *row, const double *origin, const double *unit) {
    double scaled[MAX_AXES + 1];
    halfspace_scale(dims, row, scaled);
    double slack = halfspace_slack(dims, scaled, origin), approach = inner_product(dims, scaled, unit);
    return slack <= 0 ? 0 : approach > 0 ? slack / approach : INFINITY;
}

void ray_shoot(const tree *tree, const halfspaces *given, const double *origin, const double *direction,
               double *distance, uint32_t *halfspace) {
    int dims = given->dims;
    double unit[MAX_AXES] = {0}, start[MAX_AXES], pace[MAX_AXES], placed[MAX_AXES] = {0};
    normalise(dims, direction, unit);
    frame_place(&tree->frame, dims, origin, start);
    frame_turn(&tree->frame, dims, unit, pace);
    *distance = INFINITY;
    for (int k = 0; k < dims; k++)
        if (pace[k] != 0) *distance = MIN(*distance, ((pace[k] > 0 ? tree->high : tree->low)[k] - start[k]) / pace[k]);
    for (;;) {
        for (int k = 0; k < dims; k++) placed[k] = start[k] + *distance * pace[k];
        const uint32_t *blamed = find_blame(tree, placed);
        if (blamed == NULL) return;
        *halfspace = *blamed;
        double nearer = distance_to_plane(dims, halfspace_at(given, (int)*blamed), origin, unit);
        if (!(nearer < *distance)) return; /* Only rounding kept the point off that plane. */
        *distance = nearer;
    }
}
