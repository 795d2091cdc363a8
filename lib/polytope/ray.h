/* Ray shooting by way of membership. */
#pragma once

#include "polytope/tree.h"

/* `given` are the halfspaces of the tree, which validates `origin`. The direction is not zero. */
void ray_shoot(const tree *tree, const halfspaces *given, const double *origin, const double *direction,
               double *distance, uint32_t *halfspace);
