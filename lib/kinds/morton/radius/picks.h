/* The last step of a radius search: the points that codes could not rule out are measured exactly, and sorted.
 *
 * The picks of several queries are measured in one run, since a query has too few to fill a loop. */
#pragma once

#include "kinds/morton/radius/leaf_walk.h"

enum { MOST_PLACES = LISTED_LEAVES * LEAF_SIZE, PLACE_MASK = MOST_PLACES - 1 };

/* A place is LEAF_SIZE times an index into the walk's leaves, plus a slot. A pick is a place, plus MOST_PLACES times
 * the number of its query in a run of them. Picks come query after query. */
typedef struct pick_list {
    int32_t picks[2 * MOST_PLACES + FLOATS];
    int count;
} pick_list;

INLINE ints places_in(int leaf, int vector) {
    return ints_iota() + (leaf * LEAF_SIZE + vector * FLOATS);
}

INLINE point_ref ref_at(const leaf_walk *walk, int32_t pick) {
    uint32_t place = (uint32_t)pick & PLACE_MASK;
    return leaf_ref(walk->leaves[place / LEAF_SIZE], (int)(place % LEAF_SIZE));
}

INLINE bool is_wanted(radius_params params, size_t query, hit found) {
    const radius_batch *batch = params.batch;
    return found.distance <= batch->radius &&
           (batch->ids == NULL ||
            id_compare(params.format->schema, ref_id(found.ref, params.shape.width), batch->ids + query) > 0);
}

/* Appends the hits among the picks of the queries from `first` on, whose probes are `from`. The batch's counts include
 * the picks, and lose those that are no hits, which are few. */
INLINE znear_status measure_picks(radius_params params, const leaf_walk *walk, const pick_list *list, size_t first,
                                  const probe *from) {
    hit_list *found = params.batch->found;
    TRY(hit_list_reserve(found, (size_t)list->count));
    hit *end = hit_list_at(found, found->count);
    for (int done = 0; done < list->count; done += MEASURED_AT_ONCE) {
        const int32_t *picks = list->picks + done;
        int count = MIN(list->count - done, MEASURED_AT_ONCE);
        point_ref refs[MEASURED_AT_ONCE];
        const probe *probes[MEASURED_AT_ONCE];
        const double *points[MEASURED_AT_ONCE];
        double distances[MEASURED_AT_ONCE];
        for (int i = 0; i < count; i++) {
            refs[i] = ref_at(walk, picks[i]);
            points[i] = ref_point(refs[i], params.shape.width);
            probes[i] = from + (uint32_t)picks[i] / MOST_PLACES;
            prefetch(points[i]);
        }
        measure_each(params.shape.metric, params.shape.width, params.format->space->p, probes, points, count,
                     distances);
        for (int i = 0; i < count; i++) {
            size_t query = first + (uint32_t)picks[i] / MOST_PLACES;
            *end = (hit){distances[i], refs[i]};
            if (UNLIKELY(!is_wanted(params, query, *end)))
                params.batch->counts[query]--;
            else
                end++;
        }
    }
    found->count = (size_t)(end - hit_list_at(found, 0));
    return found->count <= params.batch->most_hits ? ZNEAR_OK : FAIL_TOO_MANY_HITS();
}

enum { RANKED_HITS = 128 };

/* Each hit's place is the number of rough keys below its own, which takes no branch. Insertion then settles near ties.
 */
static void sort_by_ranks(const schema *schema, hit *hits, int count) {
    int32_t keys[RANKED_HITS + FLOATS], ranks[RANKED_HITS + FLOATS];
    hit unsorted[RANKED_HITS];
    for (int i = 0; i < count; i++) {
        float rough = (float)hits[i].distance;
        unsorted[i] = hits[i];
        memcpy(&keys[i], &rough, sizeof rough);
        keys[i] = (keys[i] & -RANKED_HITS) | i;
    }
    for (int at = 0; at < count; at += FLOATS) {
        ints own = *(const ints *)(keys + at), below = ints_all(0);
        for (int i = 0; i < count; i++) below -= ints_all(keys[i]) < own;
        *(ints *)(ranks + at) = below;
    }
    for (int i = 0; i < count; i++) hits[ranks[i]] = unsorted[i];
    hits_insertion_sort(schema, hits, (size_t)count);
}

/* Sorts the hits of the last `count` queries, from `first` on, unless they may come in any order. */
INLINE znear_status sort_last_hits(radius_params params, size_t first, int count) {
    const radius_batch *batch = params.batch;
    hit_list *found = batch->found;
    size_t start = found->count;
    for (size_t query = first + count; batch->ids == NULL && query-- > first;) {
        size_t size = batch->counts[query];
        start -= size;
        if (size > RANKED_HITS)
            TRY(hit_list_sort(found, params.format->schema, start, size));
        else if (size > 1)
            sort_by_ranks(params.format->schema, hit_list_at(found, start), (int)size);
    }
    return ZNEAR_OK;
}
