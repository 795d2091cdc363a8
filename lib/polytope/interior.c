/* The depth of a point is the radius of the largest cube about it that fits inside, and is negative outside. An LP
 * finds the deepest point of a box only to a share of the box's size, and nobody says where the polytope is or how
 * large. So each round searches a box sized by the present depth, which closes in on a small polytope far away and
 * opens out in a large one. */
#include "polytope/interior.h"

enum { MAX_ROUNDS = 64 };

static const double BOX_PER_DEPTH = 0x1p32, LEAST_BOX_PER_COORDINATE = 0x1p-40, LEAST_GAIN = 1.0 / 64;

/* Returns the depth of the point, and writes the LP of the deepest one near it, but for its scale. */
static double measure_depth(const halfspaces *scaled, const double *point, double *program) {
    int dims = scaled->dims;
    double depth = INFINITY;
    for (int i = 0; i < scaled->count; i++, program += dims + 2) {
        const double *row = halfspace_at(scaled, i);
        double size = sum_of_sizes(dims, row);
        for (int k = 0; k < dims; k++) program[k] = row[k] / size;
        program[dims] = 1;
        program[dims + 1] = halfspace_slack(dims, row, point) / size;
        depth = MIN(depth, program[dims + 1]);
    }
    return depth;
}

static double choose_box(const halfspaces *scaled, const interior *from, const double *program) {
    int dims = scaled->dims;
    double gauge = fabs(from->radius);
    if (gauge == 0) { /* On the boundary, the nearest other plane must tell the scale. */
        gauge = FAR_AWAY;
        for (ptrdiff_t i = 0; i < scaled->count; i++) {
            double gap = program[i * (dims + 2) + dims + 1];
            if (gap > 0) gauge = MIN(gauge, gap);
        }
    }
    return MAX(gauge * BOX_PER_DEPTH, largest_size(dims, from->centre) * LEAST_BOX_PER_COORDINATE);
}

/* `program` is that of `from`, and becomes that of `to`. */
static znear_status go_deeper(const halfspaces *scaled, double *program, build_budget *budget, const interior *from,
                              interior *to, bool *nothing_inside) {
    int dims = scaled->dims;
    double box = choose_box(scaled, from, program), low[MAX_AXES + 1], high[MAX_AXES + 1], objective[MAX_AXES + 1];
    for (int k = 0; k <= dims; k++) {
        low[k] = -1;
        high[k] = 1;
        objective[k] = k == dims;
    }
    for (ptrdiff_t i = 0; i < scaled->count; i++) {
        double *gap = &program[i * (dims + 2) + dims + 1];
        *gap = MIN(*gap / box, 4); /* Anything above 2 is out of reach. */
    }
    lp_solution deepest;
    TRY(budget_maximise(budget, &(lp_problem){dims + 1, low, high, objective, program, scaled->count}, -INFINITY,
                        &deepest));
    *nothing_inside = deepest.bound < 0;
    for (int k = 0; k < dims; k++) to->centre[k] = from->centre[k] + box * deepest.point[k];
    to->radius = measure_depth(scaled, to->centre, program);
    return budget_spend(budget, (uint64_t)scaled->count * 16 * dims);
}

/* A polytope is unbounded if some direction leaves no halfspace, which depends on the normals alone. */
static znear_status require_bounded(const halfspaces *scaled, double *scratch, build_budget *budget) {
    int dims = scaled->dims, count = 0;
    for (int i = 0; i < scaled->count; i++) {
        if (halfspace_at(scaled, i)[dims] == FAR_AWAY) continue;
        double *through_origin = scratch + (ptrdiff_t)count++ * (dims + 1);
        memcpy(through_origin, halfspace_at(scaled, i), dims * sizeof(double));
        through_origin[dims] = 0;
    }
    double low[MAX_AXES], high[MAX_AXES];
    for (int k = 0; k < dims; k++) {
        low[k] = -1;
        high[k] = 1;
    }
    for (int side = 0; side < 2 * dims; side++) {
        double objective[MAX_AXES] = {0};
        objective[side / 2] = side % 2 == 0 ? 1 : -1;
        lp_solution farthest;
        TRY(budget_maximise(budget, &(lp_problem){dims, low, high, objective, scratch, count}, 0.5, &farthest));
        if (farthest.bound > 0.5 && objective[side / 2] * farthest.point[side / 2] > 0.5)
            return FAIL(ZNEAR_EINVAL, "the polytope is unbounded: nothing limits x%d from %s", side / 2,
                        side % 2 == 0 ? "above" : "below");
    }
    return ZNEAR_OK;
}

znear_status interior_find(const halfspaces *scaled, double *scratch, build_budget *budget, interior *found) {
    *found = (interior){0};
    found->radius = measure_depth(scaled, found->centre, scratch);
    bool nothing_inside = false;
    for (int round = 0; round < MAX_ROUNDS && fabs(found->radius) < FAR_AWAY / 64; round++) {
        interior next = {0};
        TRY(go_deeper(scaled, scratch, budget, found, &next, &nothing_inside));
        bool gained = next.radius > found->radius + LEAST_GAIN * fabs(found->radius);
        if (next.radius > found->radius) *found = next;
        if (!gained) break;
    }
    if (found->radius <= 0 && (nothing_inside || found->radius <= -FAR_AWAY / 64))
        return FAIL(ZNEAR_EINVAL, "the polytope is empty: no point is in all the halfspaces");
    TRY(require_bounded(scaled, scratch, budget));
    return found->radius > 0 ? ZNEAR_OK : FAIL_FLAT();
}
