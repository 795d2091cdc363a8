#include "polytope/effort.h"

enum { STEPS_PER_LOOK = 1 << 20, STEPS_PER_BYTE = 128, STEPS_PER_PIVOT = 48 };

znear_status effort_spend(effort *effort, uint64_t steps) {
    effort->steps += steps;
    if (effort->steps > effort->max_steps)
        return FAIL(ZNEAR_ELIMIT, "the build would pass its budget of %.3g steps; allow a larger eps or more facets",
                    (double)effort->max_steps);
    if (effort->steps < effort->next_look) return ZNEAR_OK;
    effort->next_look = effort->steps + STEPS_PER_LOOK;
    return watch_check(effort->watch);
}

znear_status effort_keep(effort *effort, size_t bytes) {
    effort->bytes += bytes;
    if (effort->bytes > effort->max_bytes)
        return FAIL(ZNEAR_ENOMEM, "the polytope would take more than %zu bytes", effort->max_bytes);
    return effort_spend(effort, STEPS_PER_BYTE * bytes);
}

znear_status effort_maximise(effort *effort, const lp_problem *problem, double threshold, lp_solution *solution) {
    lp_maximise(problem, threshold, solution);
    uint64_t width = (uint64_t)problem->variables + 1;
    return effort_spend(effort, solution->steps * (width * (problem->row_count + 3 * width) + STEPS_PER_PIVOT));
}
