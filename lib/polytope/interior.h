/* Finding a point well inside a polytope, or else that it is empty, unbounded or flat. */
#pragma once

#include "polytope/budget.h"
#include "polytope/halfspace.h"

/* A cube that lies inside. */
typedef struct interior {
    double centre[MAX_AXES];
    double radius;
} interior;

/* `scratch` has room for dims + 2 numbers per halfspace. */
znear_status interior_find(const halfspaces *scaled, double *scratch, build_budget *budget, interior *found);

#define FAIL_FLAT()                                                                                                    \
    FAIL(ZNEAR_EINVAL, "the polytope is flat, or too thin for doubles to tell its inside from its boundary")
