/* A pass takes the axes in turn. It finds the chord between the polytope's two extremes on one, scales that axis to
 * the chord, and shears the later ones so that they do not change along it. The polytope then fills at least 1/d! of
 * its box. An LP sees only so far, so a very long polytope takes more than one pass. */
#include "polytope/frame.h"

#include <float.h>

#include "polytope/interior.h"

enum { MAX_PASSES = 8 };

static const double LP_RANGE = 0x1p10, MOST_SHEAR = 2, ROUND_EXTENT = 4, LEAST_RADIUS = 1 / ZNEAR_MAX_COORDINATE;

typedef struct fitting {
    halfspaces scaled;
    build_budget *budget;
    affine_frame *frame;
    double directions[MAX_AXES][MAX_AXES]; /* during a pass: the new y, as functions of the old */
    double *gauges;
} fitting;

static double *gauge_at(const fitting *self, int number) {
    return self->gauges + (ptrdiff_t)number * (self->scaled.dims + 1);
}

static znear_status write_gauges(const fitting *self) {
    int dims = self->scaled.dims;
    for (int i = 0; i < self->scaled.count; i++) {
        const double *row = halfspace_at(&self->scaled, i);
        double slack = halfspace_slack(dims, row, self->frame->origin), *gauge = gauge_at(self, i);
        for (int k = 0; k < dims; k++) gauge[k] = inner_product(dims, row, self->frame->axes[k]) / slack;
        gauge[dims] = 1;
        if (!(slack > 0 && isfinite(sum_of_sizes(dims, gauge)))) return FAIL_FLAT();
    }
    return budget_spend(self->budget, (uint64_t)self->scaled.count * dims * (dims + 16));
}

/* The farthest that the polytope goes along `sign * direction`, within `magnitude` of the origin. */
static znear_status find_extreme(const fitting *self, const double *direction, double sign, double magnitude,
                                 lp_solution *extreme) {
    int dims = self->scaled.dims;
    double low[MAX_AXES], high[MAX_AXES], objective[MAX_AXES];
    for (int k = 0; k < dims; k++) {
        low[k] = -magnitude;
        high[k] = magnitude;
        objective[k] = sign * direction[k];
    }
    lp_problem problem = {dims, low, high, objective, self->gauges, self->scaled.count};
    return budget_maximise(self->budget, &problem, -INFINITY, extreme);
}

/* An LP that ends in doubt may leave its point outside. The chord is then a poor one, but the origin stays inside. */
static void pull_inside(const fitting *self, double *point) {
    double most = 1;
    for (int i = 0; i < self->scaled.count; i++)
        most = MAX(most, inner_product(self->scaled.dims, gauge_at(self, i), point));
    for (int c = 0; c < self->scaled.dims; c++) point[c] /= most;
}

/* The chord between the extremes on axis k. If it runs mostly along a later axis, that one takes the place first,
 * for large shears would lose precision. */
static znear_status find_chord(fitting *self, int k, double *chord, double *middle) {
    int dims = self->scaled.dims;
    for (int tries = 0;; tries++) {
        lp_solution top, bottom;
        TRY(find_extreme(self, self->directions[k], 1, LP_RANGE, &top));
        TRY(find_extreme(self, self->directions[k], -1, LP_RANGE, &bottom));
        pull_inside(self, top.point);
        pull_inside(self, bottom.point);
        for (int c = 0; c < dims; c++) {
            chord[c] = top.point[c] - bottom.point[c];
            middle[c] = (top.point[c] + bottom.point[c]) / 2;
        }
        int wider = k;
        double widest = MOST_SHEAR * inner_product(dims, self->directions[k], chord);
        for (int later = k + 1; later < dims; later++) {
            double width = fabs(inner_product(dims, self->directions[later], chord));
            if (width > widest) {
                widest = width;
                wider = later;
            }
        }
        if (wider == k || tries == dims) return ZNEAR_OK;
        swap_numbers(dims, self->directions[k], self->directions[wider]);
        swap_numbers(dims, self->frame->to_frame[k], self->frame->to_frame[wider]);
        swap_numbers(dims, self->frame->axes[k], self->frame->axes[wider]);
    }
}

static void align_with_chord(fitting *self, int k, const double *chord) {
    int dims = self->scaled.dims;
    double(*to_frame)[MAX_AXES] = self->frame->to_frame;
    double width = inner_product(dims, self->directions[k], chord);
    if (!(width > 0)) return;
    for (int later = k + 1; later < dims; later++) {
        double shear = inner_product(dims, self->directions[later], chord) / width;
        for (int c = 0; c < dims; c++) {
            self->directions[later][c] -= shear * self->directions[k][c];
            to_frame[later][c] -= shear * to_frame[k][c];
            self->frame->axes[k][c] += shear * self->frame->axes[later][c];
        }
    }
    for (int c = 0; c < dims; c++) {
        to_frame[k][c] /= width / 2;
        self->frame->axes[k][c] *= width / 2;
    }
}

/* One pass. The origin moves almost to the mean of the chords' middles, which is deep inside. */
static znear_status make_rounder(fitting *self) {
    int dims = self->scaled.dims;
    double old_axes[MAX_AXES][MAX_AXES], shift[MAX_AXES] = {0};
    memcpy(old_axes, self->frame->axes, sizeof old_axes);
    for (int k = 0; k < dims; k++)
        for (int c = 0; c < dims; c++) self->directions[k][c] = k == c;
    for (int k = 0; k < dims; k++) {
        double chord[MAX_AXES] = {0}, middle[MAX_AXES] = {0};
        TRY(find_chord(self, k, chord, middle));
        align_with_chord(self, k, chord);
        for (int j = 0; j < dims; j++)
            for (int c = 0; c < dims; c++) shift[c] += middle[j] * old_axes[j][c];
    }
    for (int c = 0; c < dims; c++) self->frame->origin[c] += shift[c] / (dims + 0.125);
    return write_gauges(self);
}

/* Sets the frame's box, which holds the whole polytope only if it `fits`. */
static znear_status find_box(const fitting *self, bool *fits) {
    *fits = true;
    for (int k = 0; k < self->scaled.dims && *fits; k++) {
        double axis[MAX_AXES] = {0};
        axis[k] = 1;
        lp_solution top, bottom;
        TRY(find_extreme(self, axis, 1, ROUND_EXTENT, &top));
        TRY(find_extreme(self, axis, -1, ROUND_EXTENT, &bottom));
        self->frame->high[k] = top.bound;
        self->frame->low[k] = -bottom.bound;
        *fits = top.bound < ROUND_EXTENT && bottom.bound < ROUND_EXTENT;
    }
    return ZNEAR_OK;
}

double frame_max_norm(const affine_frame *frame, const double *low, const double *high) {
    double farthest[MAX_AXES] = {0};
    for (int c = 0; c < frame->dims; c++) {
        double least = 0, most = 0;
        for (int k = 0; k < frame->dims; k++) {
            double at_low = low[k] * frame->axes[k][c], at_high = high[k] * frame->axes[k][c];
            least += MIN(at_low, at_high);
            most += MAX(at_low, at_high);
        }
        farthest[c] = MAX(-least, most);
    }
    return normalise(frame->dims, farthest, farthest) * (1 + 4 * frame->blur) + 4 * frame->blur * frame->radius;
}

/* Rounding enters where a point is placed, where the axes fail to undo to_frame, and where a gauge is made and used. */
static double bound_blur(const fitting *self) {
    int dims = self->scaled.dims;
    const affine_frame *frame = self->frame;
    double rounding = (dims + 2) * DBL_EPSILON, span[MAX_AXES] = {0}, drift[MAX_AXES] = {0}, blur = 0;
    for (int k = 0; k < dims; k++) {
        double magnitude = MAX(frame->high[k], -frame->low[k]);
        for (int c = 0; c < dims; c++) {
            span[c] += magnitude * fabs(frame->axes[k][c]);
            drift[c] += magnitude * fabs(inner_product(dims, frame->to_frame[c], frame->axes[k]) - (c == k));
        }
    }
    for (int k = 0; k < dims; k++)
        for (int c = 0; c < dims; c++) drift[k] += rounding * fabs(frame->to_frame[k][c]) * span[c];
    for (int i = 0; i < self->scaled.count; i++) {
        const double *row = halfspace_at(&self->scaled, i), *gauge = gauge_at(self, i);
        double per_slack = rounding / halfspace_slack(dims, row, frame->origin), error = 0;
        for (int k = 0; k < dims; k++) error += fabs(gauge[k]) * drift[k] + fabs(row[k]) * span[k] * per_slack;
        blur = MAX(blur, error);
    }
    return blur;
}

static znear_status fit(fitting *self) {
    int dims = self->scaled.dims;
    affine_frame *frame = self->frame;
    interior inside;
    TRY(interior_find(&self->scaled, self->gauges, self->budget, &inside));
    *frame = (affine_frame){.dims = dims};
    for (int k = 0; k < dims; k++) {
        frame->origin[k] = inside.centre[k];
        frame->axes[k][k] = inside.radius;
        frame->to_frame[k][k] = 1 / inside.radius;
    }
    TRY(write_gauges(self));
    bool fits = false;
    for (int pass = 0; pass < MAX_PASSES && !fits; pass++) {
        TRY(make_rounder(self));
        TRY(find_box(self, &fits));
    }
    if (!fits) return FAIL_FLAT();
    frame->blur = bound_blur(self);
    frame->radius = frame_max_norm(frame, frame->low, frame->high);
    if (largest_size(dims, frame->origin) + frame->radius > FAR_AWAY / 64)
        return FAIL(ZNEAR_ELIMIT, "the polytope reaches far beyond %g", ZNEAR_MAX_COORDINATE);
    if (inside.radius < LEAST_RADIUS / 64) return FAIL(ZNEAR_ELIMIT, "the polytope is thinner than %g", LEAST_RADIUS);
    return ZNEAR_OK;
}

znear_status frame_fit(const halfspaces *given, build_budget *budget, affine_frame *frame, double *gauges) {
    ptrdiff_t width = given->dims + 1;
    double *rows = znear_malloc(given->count * width * sizeof *rows);
    if (rows == NULL) return FAIL_MEMORY();
    for (int i = 0; i < given->count; i++) halfspace_scale(given->dims, halfspace_at(given, i), rows + i * width);
    znear_status status = fit(&(fitting){{given->dims, given->count, rows}, budget, frame, .gauges = gauges});
    znear_free(rows);
    return status;
}
