/* The geometry of one cell of a diagram: which points can matter in it, and a few that stand for them all. */
#pragma once

#include "base/rank.h"
#include "kinds/voronoi/voronoi.h"

typedef struct site {
    double at[VORONOI_DIMS]; /* in the unit cube's terms; unused axes are 0 */
    uint32_t row;
} site;

typedef struct cell_box {
    double centre[VORONOI_DIMS], half[VORONOI_DIMS];
} cell_box;

/* Copies to `kept` the site nearest the centre, and then those that are nearer than it somewhere in the box. Returns
 * their number, and sets *inside to how many of them lie in the box. */
size_t sites_that_matter(const cell_box *box, const site *sites, size_t count, site *kept, size_t *inside);

typedef struct site_cover {
    int dims, most;
    double ratio; /* of squared distances that the invariant allows */
    int count;
    const site *chosen[MOST_FACETS];
} site_cover;

/* Chooses at most cover->most representatives among sites that matter; false if that is too few. `scratch` has room for
 * them all. */
bool cover_sites(site_cover *cover, const cell_box *box, const site *sites, size_t count, ranked *scratch);
