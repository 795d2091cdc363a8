#include "kinds/voronoi/cover.h"

#include "geometry/lp.h"

INLINE double squared_distance(int dims, const double *a, const double *b) {
    double sum = 0;
    for (int axis = 0; axis < dims; axis++) sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
    return sum;
}

/* For a representative r, |x - r|² - ratio |x - p|² is concave, and so lies below its tangent plane at z, the place in
 * the box nearest p. If the lower envelope of those tangents is nowhere positive, they cover p together. */
bool cover_together(const site_cover *cover, const cell_box *box, const site *p, double *worst) {
    int dims = cover->dims;
    ASSUME(dims >= 1 && dims <= VORONOI_DIMS);
    double z[VORONOI_DIMS], rows[MOST_FACETS * (VORONOI_DIMS + 2)], size = 0, least = INFINITY;
    for (int axis = 0; axis < dims; axis++) worst[axis] = z[axis] = clamp_to(box, axis, p->at[axis]);
    double allowed = cover->ratio * squared_distance(dims, z, p->at);
    for (int i = 0; i < cover->count; i++) { /* u - slope·y <= height, where x = z + half * y */
        const double *r = cover->chosen[i].at;
        double *row = rows + (ptrdiff_t)i * (dims + 2), height = squared_distance(dims, z, r) - allowed,
               extent = fabs(height);
        for (int axis = 0; axis < dims; axis++) {
            row[axis] = -2 * ((z[axis] - r[axis]) - cover->ratio * (z[axis] - p->at[axis])) * box->half[axis];
            extent += 2 * fabs(row[axis]);
        }
        row[dims + 1] = height;
        size = MAX(size, extent);
        least = MIN(least, height);
    }
    if (least > 0) return false; /* z itself is not covered. */

    double low[VORONOI_DIMS + 1], high[VORONOI_DIMS + 1], objective[VORONOI_DIMS + 1] = {0};
    for (int i = 0; i < cover->count; i++) rows[i * (dims + 2) + dims] = size;
    for (int axis = 0; axis < dims; axis++) {
        double middle = (box->centre[axis] - z[axis]) / box->half[axis];
        low[axis] = middle - 1;
        high[axis] = middle + 1;
    }
    low[dims] = -1;
    high[dims] = 1;
    objective[dims] = 1;
    lp_solution solution;
    lp_maximise(&(lp_problem){dims + 1, low, high, objective, rows, cover->count}, 0, &solution);
    for (int axis = 0; axis < dims; axis++) worst[axis] += box->half[axis] * solution.point[axis];
    return solution.bound <= 0;
}
