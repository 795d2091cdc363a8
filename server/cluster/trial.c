#include "cluster/trial.h"

#include "cluster/split.h"

bool write_may_skip_values(const record *write) {
    for (const znear_change *change = write->changes; change != write->changes + write->change_count; change++)
        if (change->column_count > 0 && (change->action != ZNEAR_PUT || change_has_conditions(change))) return true;
    return false;
}

bool plan_try(node *node, plan *plan, arena *arena, patience patience, problem *problem) {
    job *job = plan->job;
    struct plan trial = *plan;
    trial.is_trial = true;
    trial.homes = split_find_homes(&plan->write, node->options.shards, arena, &trial.pending);
    uint8_t *left_out = ARENA_ARRAY(arena, uint8_t, job->rows + 1);
    if (trial.homes == NULL || left_out == NULL) return REFUSE_MEMORY(problem);
    plans_carry_out(node, &trial, 1, patience);
    if (job->refused) {
        if (job->problem == NULL) return REFUSE_MEMORY(problem);
        *problem = *job->problem;
        return problem->code == CODE(OUTCOME_UNKNOWN) &&
               REFUSE_FOR_NOW(problem, "a shard did not confirm the write's trial");
    }
    for (size_t row = 0; row < job->rows; row++) left_out[row] = job->outcome.fates[row] != ZNEAR_APPLIED;
    job->outcome.applied = 0;
    plan->left_out = left_out;
    return true;
}
