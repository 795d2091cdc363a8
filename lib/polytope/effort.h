/* The budget of a build. It counts steps and not time, so that an input is accepted or refused alike everywhere. */
#pragma once

#include "geometry/lp.h"
#include "znear_polytope.h"

typedef struct effort {
    uint64_t steps, max_steps;
    uint64_t next_look; /* at the watch */
    size_t bytes, max_bytes;
    znear_watch watch;
} effort;

znear_status effort_spend(effort *effort, uint64_t steps);

/* Counts memory that the finished polytope will hold. */
znear_status effort_keep(effort *effort, size_t bytes);

/* lp_maximise(), paid for. */
znear_status effort_maximise(effort *effort, const lp_problem *problem, double threshold, lp_solution *solution);
