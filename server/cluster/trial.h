/* Trials. A new or wider field is declared in every shard before any row goes out, yet only rows that apply may change
 * the fields. So a write that needs one, and whose rows may be skipped, is first tried by its shards with no effect. */
#pragma once

#include "cluster/plan.h"

bool write_may_skip_values(const mutation *write);

/* Gives the job the fates of the rows that did not apply, and sets plan->left_out to them. */
bool plan_try(node *node, plan *plan, arena *arena, patience patience, error *error);
