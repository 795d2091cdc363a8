/* A dual simplex. It stands on a vertex where `n` constraints meet, beginning with the box's best corner, and the
 * vertex is always the best point of those n alone. A step swaps in the constraint that the vertex breaks most, so the
 * value only falls.
 *
 * The walk itself is not trusted. It only suggests weights for the rows, and weighted_bound() turns any weights at
 * all into a true bound. */
#include "geometry/lp.h"

#include <float.h>
#include <limits.h>

enum { MOST = LP_MAX_VARIABLES, STEPS_PER_VARIABLE = 24, MAX_REFINEMENTS = 3, NONE = INT_MIN };

static const double FIRST_TOLERANCE = 1e-13, LAST_TOLERANCE = 1e-10, PIVOT_TOLERANCE = 1e-12, TILT = 1e-15;

typedef struct vertex {
    double point[MOST];
    int rows[MOST];           /* the constraints that meet here: a row's number, or a negative one from side_number() */
    double edges[MOST][MOST]; /* edges[j] gains one unit of slack in constraint j, and stays on the others */
    double weights[MOST];     /* the value lost along each edge; never negative */
    double magnitude;         /* the largest size of a variable in the box */
    double steepest;          /* the largest size of a term of the objective */
    double tolerance;         /* a breach up to this share of a constraint's size is rounding */
} vertex;

INLINE double dot(int n, const double *a, const double *b) {
    double sum = a[0] * b[0];
#pragma GCC unroll 9
    for (int k = 1; k < n; k++) sum += a[k] * b[k];
    return sum;
}

INLINE const double *row_at(int n, const lp_problem *problem, int row) {
    return problem->rows + (ptrdiff_t)row * (n + 1);
}

INLINE int side_number(int axis, bool upper) {
    return ~(2 * axis + upper);
}

/* A row, or a side of the box written as one in `room`. */
INLINE const double *constraint_at(int n, const lp_problem *problem, int number, double *room) {
    if (number >= 0) return row_at(n, problem, number);
    int axis = ~number / 2;
    bool upper = ~number % 2;
    for (int k = 0; k < n; k++) room[k] = 0;
    room[axis] = upper ? 1 : -1;
    room[n] = upper ? problem->high[axis] : -problem->low[axis];
    return room;
}

/* How large the terms of a row get in the box, which is the scale of its rounding errors. */
INLINE double row_size(int n, const double *row, const vertex *at) {
    double size = fabs(row[n]);
    for (int k = 0; k < n; k++) size += fabs(row[k]) * at->magnitude;
    return size;
}

INLINE void start_at_best_corner(int n, const lp_problem *problem, vertex *at) {
    at->steepest = at->magnitude = 0;
    at->tolerance = FIRST_TOLERANCE;
    for (int j = 0; j < n; j++) {
        bool rising = problem->objective[j] >= 0;
        at->point[j] = rising ? problem->high[j] : problem->low[j];
        at->rows[j] = side_number(j, rising);
        for (int k = 0; k < n; k++) at->edges[j][k] = 0;
        at->edges[j][j] = rising ? -1 : 1;
        at->magnitude = MAX(at->magnitude, MAX(-problem->low[j], problem->high[j]));
        at->steepest = MAX(at->steepest, fabs(problem->objective[j]));
    }
    /* Along a level edge the value does not fall, and the walk could go round in circles. So none is quite level. */
    for (int j = 0; j < n; j++) at->weights[j] = fabs(problem->objective[j]) + at->steepest * TILT * (j + 7.3);
}

/* Weak duality: where the rows hold, objective·x <= objective·x + sum of weight * (b - a·x), and the right side is
 * greatest at a corner of the box. `extra`, if any, is one more row with a weight of 1. */
INLINE double weighted_bound(int n, const lp_problem *problem, const vertex *at, const double *objective,
                             const double *weights, int extra) {
    double slope[MOST], bound = 0, size = 0;
    for (int k = 0; k < n; k++) {
        slope[k] = objective[k];
        size += fabs(objective[k]) * at->magnitude;
    }
    for (int j = 0; j <= n; j++) {
        int number = j < n ? at->rows[j] : extra;
        double weight = j < n ? weights[j] : 1;
        if (number < 0 || !(weight > 0)) continue;
        const double *row = row_at(n, problem, number);
        for (int k = 0; k < n; k++) slope[k] -= weight * row[k];
        bound += weight * row[n];
        size += weight * row_size(n, row, at);
    }
    for (int k = 0; k < n; k++) bound += MAX(slope[k] * problem->low[k], slope[k] * problem->high[k]);
    bound += (2 * n + 4) * DBL_EPSILON * size;
    return isfinite(bound) ? bound : INFINITY;
}

/* The constraint that the vertex breaks most, or NONE if it breaks none by more than rounding. */
INLINE int worst_breach(int n, const lp_problem *problem, const vertex *at) {
    double most = 0;
    int row = NONE;
    for (int i = 0; i < problem->row_count; i++) {
        double excess = dot(n, row_at(n, problem, i), at->point) - row_at(n, problem, i)[n];
        row = excess > most ? i : row;
        most = MAX(excess, most);
    }
    if (row != NONE && most <= at->tolerance * row_size(n, row_at(n, problem, row), at)) {
        /* That was noise, but a row with smaller terms may hide a true breach behind it. */
        most = 0;
        row = NONE;
        for (int i = 0; i < problem->row_count; i++) {
            const double *candidate = row_at(n, problem, i);
            double excess = dot(n, candidate, at->point) - candidate[n];
            if (excess <= most || excess <= at->tolerance * row_size(n, candidate, at)) continue;
            most = excess;
            row = i;
        }
    }
    for (int k = 0; k < n; k++) {
        double excess = MAX(at->point[k] - problem->high[k], problem->low[k] - at->point[k]);
        if (excess <= most || excess <= at->tolerance * at->magnitude) continue;
        most = excess;
        row = side_number(k, at->point[k] > problem->high[k]);
    }
    return row;
}

/* The edge that mends the breach at the least loss of value, or -1 if none mends it. rates[j] is how fast edge j
 * does. Among equals the fastest wins, which keeps the arithmetic stable. */
INLINE int cheapest_edge(int n, const vertex *at, const double *normal, double *rates) {
    double normal_size = 0, best_weight = 1, best_rate = 0;
    int best = -1;
    for (int k = 0; k < n; k++) normal_size += fabs(normal[k]);
    for (int j = 0; j < n; j++) {
        double edge_size = 0;
        for (int k = 0; k < n; k++) edge_size += fabs(at->edges[j][k]);
        rates[j] = -dot(n, normal, at->edges[j]);
        double cost = at->weights[j] * best_rate, best_cost = best_weight * rates[j];
        bool mends = rates[j] > PIVOT_TOLERANCE * normal_size * edge_size;
        bool better = mends & ((cost < best_cost) | ((cost == best_cost) & (rates[j] > best_rate)));
        best = better ? j : best;
        best_weight = better ? at->weights[j] : best_weight;
        best_rate = better ? rates[j] : best_rate;
    }
    return best;
}

INLINE void pivot(int n, vertex *at, int entering, double excess, int leaving, const double *rates) {
    double per_rate = 1 / rates[leaving], weight = at->weights[leaving] * per_rate, edge[MOST];
    for (int k = 0; k < n; k++) {
        edge[k] = at->edges[leaving][k] * per_rate;
        at->point[k] += excess * edge[k];
    }
    for (int j = 0; j < n; j++) {
        for (int k = 0; k < n; k++) at->edges[j][k] -= rates[j] * edge[k];
        at->weights[j] = MAX(at->weights[j] - rates[j] * weight, 0);
    }
    for (int k = 0; k < n; k++) at->edges[leaving][k] = edge[k];
    at->weights[leaving] = weight;
    at->rows[leaving] = entering;
}

INLINE bool proves_below(int n, const lp_problem *problem, const vertex *at, double threshold, lp_solution *solution) {
    solution->bound = weighted_bound(n, problem, at, problem->objective, at->weights, NONE);
    return solution->bound <= threshold;
}

/* When no edge mends a breach, the broken row and those of the vertex add up to a contradiction. */
INLINE bool proves_infeasible(int n, const lp_problem *problem, const vertex *at, int row, const double *rates) {
    static const double nothing[MOST];
    double weights[MOST];
    for (int j = 0; j < n; j++) weights[j] = -rates[j];
    return weighted_bound(n, problem, at, nothing, weights, row) < 0;
}

/* A walk past nearly parallel rows leaves errors in the point and the weights. This takes most of them out. */
__attribute__((cold)) static void refine(int n, const lp_problem *problem, vertex *at) {
    double shift[MOST] = {0}, slope[MOST] = {0}, room[MOST + 1] = {0};
    memcpy(slope, problem->objective, n * sizeof *slope);
    for (int j = 0; j < n; j++) {
        const double *row = constraint_at(n, problem, at->rows[j], room);
        double excess = dot(n, row, at->point) - row[n];
        for (int k = 0; k < n; k++) {
            shift[k] += excess * at->edges[j][k];
            slope[k] -= at->weights[j] * row[k];
        }
    }
    for (int j = 0; j < n; j++) {
        at->point[j] += shift[j];
        at->weights[j] = MAX(at->weights[j] - dot(n, slope, at->edges[j]), 0);
    }
}

INLINE lp_verdict walk(int n, const lp_problem *problem, double threshold, vertex *at, lp_solution *solution) {
    int refinements = 0;
    for (solution->steps = 1;; solution->steps++) {
        double value = dot(n, problem->objective, at->point);
        if (value <= threshold && proves_below(n, problem, at, threshold, solution)) return LP_BELOW;
        if (solution->steps == STEPS_PER_VARIABLE * (n + 1) || at->tolerance > LAST_TOLERANCE)
            return proves_below(n, problem, at, threshold, solution) ? LP_BELOW : LP_DOUBT;
        int broken = worst_breach(n, problem, at);
        if (broken == NONE) {
            if (proves_below(n, problem, at, threshold, solution)) return LP_BELOW;
            bool tight = fabs(solution->bound - value) <= n * at->tolerance * at->steepest * at->magnitude;
            if (tight || refinements++ == MAX_REFINEMENTS) return LP_OPTIMAL;
            refine(n, problem, at);
            continue;
        }
        double rates[MOST], room[MOST + 1];
        const double *row = constraint_at(n, problem, broken, room);
        int leaving = cheapest_edge(n, at, row, rates);
        if (leaving >= 0) {
            pivot(n, at, broken, dot(n, row, at->point) - row[n], leaving, rates);
        } else if (proves_infeasible(n, problem, at, broken, rates)) {
            solution->bound = -INFINITY;
            return LP_INFEASIBLE;
        } else {
            at->tolerance *= 8; /* The rows leave no room, and the vertex has drifted. */
        }
    }
}

INLINE lp_verdict maximise(int n, const lp_problem *problem, double threshold, lp_solution *solution) {
    ASSUME(n >= 1 && n <= MOST);
    vertex at;
    start_at_best_corner(n, problem, &at);
    lp_verdict verdict = walk(n, problem, threshold, &at, solution);
    for (int k = 0; k < n; k++) solution->point[k] = MIN(MAX(at.point[k], problem->low[k]), problem->high[k]);
    return verdict;
}

lp_verdict lp_maximise(const lp_problem *problem, double threshold, lp_solution *solution) {
    switch (problem->variables) {
    case 2: return maximise(2, problem, threshold, solution);
    case 3: return maximise(3, problem, threshold, solution);
    case 4: return maximise(4, problem, threshold, solution);
    case 5: return maximise(5, problem, threshold, solution);
    default: return maximise(problem->variables, problem, threshold, solution);
    }
}
