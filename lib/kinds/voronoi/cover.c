#include "kinds/voronoi/cover.h"

#include "geometry/lp.h"

#define EACH_AXIS _Pragma("GCC unroll 4") for (int axis = 0; axis < VORONOI_DIMS; axis++)

INLINE double squared_distance(const double *a, const double *b) {
    double sum = 0;
    EACH_AXIS sum += (a[axis] - b[axis]) * (a[axis] - b[axis]);
    return sum;
}

static const site *nearest_site(const site *sites, size_t count, const double *point) {
    size_t nearest = 0;
    double least = INFINITY;
    for (size_t i = 0; i < count; i++) {
        double distance = squared_distance(sites[i].at, point);
        if (distance < least) {
            least = distance;
            nearest = i;
        }
    }
    return sites + nearest;
}

/* |x - p|² - |x - b|² is linear in x, so its least value in the box is at a corner. */
size_t sites_that_matter(const cell_box *box, const site *sites, size_t count, site *kept, size_t *inside) {
    const site b = kept[0] = *nearest_site(sites, count, box->centre);
    size_t size = 1, within = 0;
    for (const site *p = sites; p != sites + count; p++) {
        double least = 0, outside = 0;
        EACH_AXIS {
            double apart = b.at[axis] - p->at[axis], offset = box->centre[axis] - p->at[axis];
            least += apart * (offset + (box->centre[axis] - b.at[axis])) - 2 * fabs(apart) * box->half[axis];
            outside = MAX(outside, fabs(offset) - box->half[axis]);
        }
        kept[size] = *p;
        size += least < 0;
        within += (least < 0) & (outside == 0);
    }
    *inside = within;
    return size;
}

INLINE double clamp_to(const cell_box *box, int axis, double x) {
    x = MAX(x, box->centre[axis] - box->half[axis]);
    return MIN(x, box->centre[axis] + box->half[axis]);
}

/* |x - r|² - ratio |x - p|² is concave and separates by axis, so its peak, clamped to the box, is the worst place. */
INLINE bool covers_alone(double ratio, const cell_box *box, const site *r, const site *p) {
    double worst[VORONOI_DIMS], beyond = 1 / (ratio - 1);
    EACH_AXIS worst[axis] = clamp_to(box, axis, p->at[axis] + (p->at[axis] - r->at[axis]) * beyond);
    return squared_distance(worst, r->at) <= ratio * squared_distance(worst, p->at);
}

/* That concave function lies below its tangent plane at z, the place in the box nearest p. If the lower envelope of the
 * representatives' tangents is nowhere positive, they cover p together. If not, `worst` is a place that they may not.
 */
static bool cover_together(const site_cover *cover, const cell_box *box, const site *p, double *worst) {
    int dims = cover->dims;
    double z[VORONOI_DIMS], rows[MOST_FACETS * (VORONOI_DIMS + 2)], size = 0, least = INFINITY;
    EACH_AXIS worst[axis] = z[axis] = clamp_to(box, axis, p->at[axis]);
    double allowed = cover->ratio * squared_distance(z, p->at);
    for (int i = 0; i < cover->count; i++) { /* u - slope·y <= height, where x = z + half * y */
        const double *r = cover->chosen[i]->at;
        double *row = rows + (ptrdiff_t)i * (dims + 2), height = squared_distance(z, r) - allowed,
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

static bool any_covers_alone(const site_cover *cover, const cell_box *box, const site *p) {
    for (int i = cover->count - 1; i > 0; i--)
        if (covers_alone(cover->ratio, box, cover->chosen[i], p)) return true;
    return false;
}

static bool is_chosen(const site_cover *cover, const site *p) {
    bool chosen = false;
    for (int i = 0; i < cover->count; i++) chosen |= squared_distance(cover->chosen[i]->at, p->at) == 0;
    return chosen;
}

/* Outward from the centre. Where a site is not covered, the site that is truly nearest there joins. */
bool cover_sites(site_cover *cover, const cell_box *box, const site *sites, size_t count, ranked *scratch) {
    size_t open = 0;
    cover->count = 1;
    cover->chosen[0] = sites;
    for (uint32_t i = 1; i < count; i++) {
        scratch[open] = (ranked){squared_distance(sites[i].at, box->centre), i};
        open += !covers_alone(cover->ratio, box, sites, &sites[i]);
    }
    rank_sort(scratch, open);
    for (size_t i = 0; i < open; i++) {
        const site *p = &sites[scratch[i].row];
        for (double worst[VORONOI_DIMS]; !any_covers_alone(cover, box, p) && !cover_together(cover, box, p, worst);) {
            if (cover->count == cover->most) return false;
            const site *needed = nearest_site(sites, count, worst);
            needed = is_chosen(cover, needed) ? p : needed;
            cover->chosen[cover->count++] = needed;
        }
    }
    return true;
}
