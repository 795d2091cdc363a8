/* Fences: regions that are kept, such as zones and the regions of watches.
 *
 * A fence is small, borrows nothing and never changes, so any threads may share it. It holds exactly the points that a
 * search of its region finds. It may be used in any space with the metric and dimension that it was made in. */
#pragma once

#include "geometry/extent.h"
#include "geometry/region.h"

typedef struct fence fence;

/* Of one of the checked `regions`, whose `outside` and `eps` it ignores. It keeps a copy of `id`, which is a zone's, or
 * NULL. On ZNEAR_OK *out has one holder. */
znear_status fence_new(const space *space, const znear_regions *regions, size_t which, const id_key *id, fence **out);

fence *fence_retain(fence *fence);
void fence_release(fence *fence); /* accepts NULL */
size_t fence_bytes(const fence *fence);

/* As a page has it. It lives as long as the fence. */
const cell *fence_id(const fence *fence);

/* Holds the plane_point() of every point that the fence holds. */
extent fence_extent(const fence *fence);

/* `row` is a point as it lies in a page of this space. */
bool fence_holds(const fence *fence, const space *space, const double *row);

/* For a search. The region borrows from the fence, and must not be released. */
void fence_region(const fence *fence, const space *space, region *out);

/* The region as it was given, as the only one of its regions. The arrays are borrowed from the fence. */
znear_regions fence_source(const fence *fence, const space *space);
