#include "cluster/trial.h"

#include "cluster/split.h"

bool write_may_skip_values(const mutation *write) {
    for (const znear_change *change = write->changes; change != write->changes + write->change_count; change++)
        if (change->column_count > 0 && (change->action != ZNEAR_PUT || change_has_conditions(change))) return true;
    return false;
}

bool plan_try(node *node, plan *plan, arena *arena, patience patience, error *error) {
    job *job = plan->job;
    struct plan trial = *plan;
    trial.is_trial = true;
    trial.homes = split_find_homes(&plan->write, node->options.shards, arena, &trial.pending);
    uint8_t *left_out = ARENA_ARRAY(arena, uint8_t, job->rows + 1);
    if (trial.homes == NULL || left_out == NULL) return FAIL_MEMORY(error);
    plans_carry_out(node, &trial, 1, patience);
    if (job->refused) {
        if (job->error == NULL) return FAIL_MEMORY(error);
        *error = *job->error;
        return error->code == CODE(OUTCOME_UNKNOWN) && FAIL_FOR_NOW(error, "a shard did not confirm the write's trial");
    }
    for (size_t row = 0; row < job->rows; row++) left_out[row] = job->outcome.fates[row] != ZNEAR_APPLIED;
    job->outcome.applied = 0;
    plan->left_out = left_out;
    return true;
}
