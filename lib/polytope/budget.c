#include "polytope/budget.h"

enum { STEPS_PER_LOOK = 1 << 20, STEPS_PER_BYTE = 128, STEPS_PER_PIVOT = 48 };

znear_status budget_spend(build_budget *budget, uint64_t steps) {
    budget->steps += steps;
    if (budget->steps > budget->max_steps)
        return FAIL(ZNEAR_ELIMIT, "the build would pass its budget of %.3g steps; allow a larger eps or more facets",
                    (double)budget->max_steps);
    if (budget->steps < budget->next_watch_check) return ZNEAR_OK;
    budget->next_watch_check = budget->steps + STEPS_PER_LOOK;
    return watch_check(budget->watch);
}

znear_status budget_keep(build_budget *budget, size_t bytes) {
    budget->bytes += bytes;
    if (budget->bytes > budget->max_bytes)
        return FAIL(ZNEAR_ENOMEM, "the polytope would take more than %zu bytes", budget->max_bytes);
    return budget_spend(budget, STEPS_PER_BYTE * bytes);
}

znear_status budget_maximise(build_budget *budget, const lp_problem *problem, double threshold, lp_solution *solution) {
    lp_maximise(problem, threshold, solution);
    uint64_t width = (uint64_t)problem->variables + 1;
    return budget_spend(budget, solution->steps * (width * (problem->row_count + 3 * width) + STEPS_PER_PIVOT));
}
