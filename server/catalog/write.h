/* Applying a write record to an index that the writer has to itself. */
#pragma once

#include "catalog/record.h"

/* If the record has separate rows and some are refused, the others are still applied, and unless `row_problems` is NULL
 * it is set to an array from calloc() with a problem for each row, whose code is 0 for those others. */
bool write_apply(znear_index *index, const record *write, int64_t now, znear_outcome *outcome, problem **row_problems,
                 problem *problem);
