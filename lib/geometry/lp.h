/* Linear programs in a few variables: maximise objective·x over a box, subject to rows a·x <= b. Allocates nothing.
 *
 * What it proves is safe from rounding: `bound` is never below the true maximum, and LP_INFEASIBLE is never said of a
 * program that has a solution. What it finds is approximate: `point` may break a row by about 1e-13 of the size that
 * the row's terms reach in the box. So shift and scale the variables until the box is about as wide on each axis, and
 * not far from the origin. The same program gives the same bits on every machine. */
#pragma once

#include "base/base.h"

enum { LP_MAX_VARIABLES = 9 };

typedef struct lp_problem {
    int variables;
    const double *low, *high; /* finite, with low <= high */
    const double *objective;
    const double *rows; /* variables + 1 numbers each: a, then b */
    int row_count;      /* a step reads every row once, and a solution takes a few steps per variable */
} lp_problem;

typedef enum lp_verdict {
    LP_OPTIMAL,    /* `point` is a best one, and `bound` is above the threshold */
    LP_BELOW,      /* `bound` is at most the threshold; the program may even be infeasible */
    LP_INFEASIBLE, /* `bound` is -INFINITY */
    LP_DOUBT,      /* rounding or the cap on steps ended the search; `bound` still holds */
} lp_verdict;

typedef struct lp_solution {
    double bound;
    double point[LP_MAX_VARIABLES]; /* where the search ended; always within the box */
    int steps;
} lp_solution;

/* Stops as soon as the maximum is proved to be at most `threshold`; pass -INFINITY to go all the way. Whatever the
 * verdict, `solution->bound <= threshold` tells whether that was proved. */
lp_verdict lp_maximise(const lp_problem *problem, double threshold, lp_solution *solution);
