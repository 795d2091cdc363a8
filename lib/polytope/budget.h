/* The budget of a build. It counts steps and not time, so that an input is accepted or refused alike everywhere. */
#pragma once

#include "geometry/lp.h"
#include "znear_polytope.h"

typedef struct build_budget {
    uint64_t steps, max_steps;
    uint64_t next_watch_check; /* the value of `steps` at which the watch is next asked */
    size_t bytes, max_bytes;
    znear_watch watch;
} build_budget;

znear_status budget_spend(build_budget *budget, uint64_t steps);

/* Counts memory that the finished polytope will hold. */
znear_status budget_keep(build_budget *budget, size_t bytes);

/* Runs lp_maximise(), and charges its steps to the budget. */
znear_status budget_maximise(build_budget *budget, const lp_problem *problem, double threshold, lp_solution *solution);
