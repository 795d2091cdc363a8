/* Convex polytopes in libznear: approximate membership and ray shooting, in far less time than a scan of the
 * halfspaces takes. The conventions are those of znear.h. A polytope never changes, so any number of threads may ask
 * it at once, and the same input gives the same answers on every machine. */
#ifndef ZNEAR_POLYTOPE_H
#define ZNEAR_POLYTOPE_H

#include "znear.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    ZNEAR_MAX_POLYTOPE_DIMENSION = 8,
    ZNEAR_MAX_HALFSPACES = 1 << 20,
    ZNEAR_MAX_FACETS = 256,
    ZNEAR_DEFAULT_FACETS = 16,
};

/* The usual budget of a build. A step is about one multiplication, and each byte of the tree counts as 128. */
#define ZNEAR_DEFAULT_BUILD_STEPS UINT64_C(40000000000)

typedef struct znear_polytope znear_polytope;

typedef struct znear_polytope_config {
    int dimension;
    const double *halfspaces; /* one row after another: a1 ... ad b, for a·x <= b. Rows may be redundant or zero */
    size_t count;
    double eps; /* a distance, above 0: points outside but no farther than this may get either answer */
    int facets; /* t, the most halfspaces that a query tests. More makes a smaller tree and slower queries */

    uint64_t max_steps; /* UINT64_MAX for no limit */
    size_t max_bytes;   /* of the finished polytope; 0 for no limit */
    znear_watch watch;
} znear_polytope_config;

/* On ZNEAR_OK *out is yours; release it with znear_polytope_free().
 *   ZNEAR_EINVAL  A number is wrong, or the polytope is empty, unbounded or flat.
 *   ZNEAR_ELIMIT  The build would pass max_steps, or eps is too small for doubles to honour on this polytope.
 *   ZNEAR_ENOMEM  Memory ran out, or the polytope would pass max_bytes. */
ZNEAR_API znear_status znear_polytope_new(const znear_polytope_config *config, znear_polytope **out);

ZNEAR_API void znear_polytope_free(znear_polytope *polytope);

typedef struct znear_polytope_info {
    znear_polytope_config config; /* would build it again, with no limits; borrowed from the polytope */
    size_t leaves, bytes;
    int depth;
    int fullest_leaf; /* the most halfspaces in any leaf; at most config.facets */
} znear_polytope_info;

ZNEAR_API void znear_polytope_describe(const znear_polytope *polytope, znear_polytope_info *info);

/* Sets inside[i] to 1 if point i is in the polytope, boundary included, and to 0 if it is farther than eps from it.
 * One call for many points is faster than many calls. */
ZNEAR_API znear_status znear_polytope_contains(const znear_polytope *polytope, const double *points, size_t count,
                                               uint8_t *inside);

typedef struct znear_rays {
    const double *origin;     /* a point that the polytope contains */
    const double *directions; /* one after another, of any length but zero */
    size_t count;
    znear_watch watch;
} znear_rays;

/* Finds where each ray leaves. The point distances[i] along ray i is on the plane of row halfspaces[i], is not before
 * the true exit, and is within eps of the polytope. So if the origin is h from the boundary, the distance is at most
 * 1 + eps/h times the true one. An origin just outside that passes for inside may get 0 for a ray that misses.
 * After ZNEAR_ESTOPPED only some of the answers are set. */
ZNEAR_API znear_status znear_polytope_shoot(const znear_polytope *polytope, const znear_rays *rays, double *distances,
                                            uint32_t *halfspaces);

#ifdef __cplusplus
}
#endif
#endif
