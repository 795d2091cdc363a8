/* The geometry of one cell of a diagram: which points can matter in it, and a few that stand for them all. */
#pragma once

#include "kinds/voronoi/voronoi.h"

/* A list of sites has a column for each axis, in the unit cube's terms, and one of their rows. */
enum { SITE_COLUMNS = VORONOI_DIMS + 1, SITE_PADDING = 8 };

/* Each column has room for SITE_PADDING more, where sites_pad() puts sites that are too far away to matter. So loops
 * take whole vectors. */
typedef struct site_list {
    double *columns[SITE_COLUMNS]; /* the rows come straight after the last axis in use */
    size_t count;
} site_list;

INLINE void sites_pad(int dims, const site_list *sites) {
    for (int column = 0; column <= dims; column++)
        for (size_t i = 0; i < SITE_PADDING; i++) sites->columns[column][sites->count + i] = 1e100;
}

typedef struct site {
    double at[VORONOI_DIMS];
    uint32_t row;
} site;

typedef struct cell_box {
    double centre[VORONOI_DIMS], half[VORONOI_DIMS];
} cell_box;

INLINE double clamp_to(const cell_box *box, int axis, double x) {
    x = MAX(x, box->centre[axis] - box->half[axis]);
    return MIN(x, box->centre[axis] + box->half[axis]);
}

typedef struct site_cover {
    int dims, most;
    double ratio; /* of squared distances that the invariant allows */
    int count;
    site chosen[MOST_FACETS];

    /* Scratch, with room for all the sites: those that are not yet known to be covered, and for each, how far the
     * squared distance to its nearest representative exceeds what is allowed, at the place in the box nearest to it. */
    site_list open;
    double *excess;
} site_cover;

/* Whether the representatives cover the site throughout the box. If not, `worst` is a place where they may not. */
bool cover_together(const site_cover *cover, const cell_box *box, const site *site, double *worst);

/* Every variant makes the same choices. */
typedef struct cover_kernels {
    /* Fills `kept` with the site nearest the centre, and then those that are nearer than it somewhere in the box.
     * Returns how many of the latter lie in the box. */
    size_t (*sites_that_matter)(int dims, const cell_box *box, const site_list *sites, site_list *kept);

    /* Chooses at most cover->most representatives among the sites that matter; false if that is too few. */
    bool (*cover_sites)(site_cover *cover, const cell_box *box, const site_list *sites);
} cover_kernels;
