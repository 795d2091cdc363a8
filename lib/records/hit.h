/* Hits: stored points with their distances, and the one order that answers come in: by distance, then by id. */
#pragma once

#include "records/page.h"

typedef struct hit {
    double distance;
    point_ref ref;
} hit;

/* Where a search puts its answers. `refs` is NULL when ids and distances are all the caller wants. */
typedef struct hit_columns {
    double *distances;
    cell *ids;
    point_ref *refs;
} hit_columns;

INLINE void hit_store(const hit_columns *columns, size_t at, hit found, int width) {
    columns->distances[at] = found.distance;
    columns->ids[at] = *ref_id(found.ref, width);
    if (columns->refs != NULL) columns->refs[at] = found.ref;
}

INLINE int hit_compare_ids(const schema *schema, hit a, hit b) {
    return id_compare(schema, ref_id(a.ref, schema->width), ref_id(b.ref, schema->width));
}

INLINE bool hit_before(const schema *schema, hit a, hit b) {
    return a.distance < b.distance || (UNLIKELY(a.distance == b.distance) && hit_compare_ids(schema, a, b) < 0);
}

/* Sorts `from`, which it spoils, into `to`: in linear time if the distances, or the integer ids of tied hits, are
 * spread out. `bucket_counts` has room for count + 1. */
void hits_sort_into(const schema *schema, hit *from, size_t count, hit *to, uint32_t *bucket_counts);
