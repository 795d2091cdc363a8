/* What a claim's job has beside its mutation. That is an update of one row, whose point, filter and region are the
 * query's, and whose id means nothing. It is never logged: the writer puts the update of the matches in its place. */
#pragma once

#include "catalog/engine_write.h"

typedef struct point_claim {
    znear_claim_request request; /* but for the parts that the mutation has */
    arena names;                 /* of the selected fields */
    znear_results claimed;
    size_t dimension; /* these four shape the reply */
    bool geo, stats, floats;
} point_claim;

/* Sets *mutation, which borrows *row. NULL if memory ran out. */
point_claim *point_claim_new(const znear_claim_request *request, znear_change *row, mutation *mutation);
void point_claim_free(point_claim *self);

/* Searches, and makes the opened write the update of the matches. The caller is the index's only writer. */
znear_status point_claim_plan(point_claim *self, engine_write *write, znear_index *index, int64_t now,
                              znear_watch watch);
