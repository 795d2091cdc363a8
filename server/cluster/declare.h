/* What a write must get from shard 0 before it can be split: new fields, and ids for rows that have none. */
#pragma once

#include "cluster/plan.h"

bool write_lacks_ids(const mutation *write);

/* Declares the fields, and gives ids, from the arena, to the plan's rows that have none. */
bool declare_for(node *node, plan *plan, const znear_field *fields, size_t count, arena *arena, patience patience,
                 error *error);
