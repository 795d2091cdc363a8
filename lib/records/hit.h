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

/* The order of answers: negative, zero or positive. It reads the ids only if the distances are equal. */
INLINE int answer_compare(const schema *schema, double a_distance, const cell *a_id, double b_distance,
                          const cell *b_id) {
    if (a_distance < b_distance) return -1;
    return UNLIKELY(a_distance == b_distance) ? id_compare(schema, a_id, b_id) : 1;
}

INLINE int hit_compare(const schema *schema, hit a, hit b) {
    return answer_compare(schema, a.distance, ref_id(a.ref, schema->width), b.distance, ref_id(b.ref, schema->width));
}

/* Settles unequal distances first, so that hot loops do not work out where the ids lie. */
INLINE bool hit_before(const schema *schema, hit a, hit b) {
    return a.distance < b.distance || (UNLIKELY(a.distance == b.distance) && hit_compare(schema, a, b) < 0);
}

/* For hits that are few, or nearly in order. */
void hits_insertion_sort(const schema *schema, hit *hits, size_t count);

/* Sorts `from`, which it spoils, into `to`: in linear time if the distances, or the integer ids of tied hits, are
 * spread out. `bucket_counts` has room for count + 1. */
void hits_sort_into(const schema *schema, hit *from, size_t count, hit *to, uint32_t *bucket_counts);

/* Any number of hits. Starts as {0}; release it with znear_free(list.memory.data). */
typedef struct hit_list {
    buffer memory;
    size_t count;
} hit_list;

INLINE hit *hit_list_at(const hit_list *list, size_t at) {
    return (hit *)list->memory.data + at;
}

INLINE znear_status hit_list_reserve(hit_list *list, size_t more) {
    return buffer_reserve(&list->memory, list->count + more + 1, sizeof(hit));
}

/* Puts the `count` hits from `first` on in order. */
znear_status hit_list_sort(hit_list *list, const schema *schema, size_t first, size_t count);
