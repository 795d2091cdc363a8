/* The k best hits of one query so far, for searches that measure points one by one. */
#pragma once

#include "kernels/kernels.h"
#include "kinds/kind.h"

typedef struct best {
    const schema *schema;
    const reach *reach;
    hit *hits; /* a heap with the last in order on top */
    size_t count, k;
    double limit; /* no farther hit is wanted */
} best;

/* `room` holds k hits. */
INLINE best best_begin(const schema *schema, const reach *reach, hit *room, size_t k) {
    return (best){schema, reach, room, 0, k, reach->within};
}

void best_insert(best *best, hit found);

INLINE void best_offer(best *best, hit found) {
    if (found.distance <= best->limit) best_insert(best, found);
}

/* Stores the hits as the answer to one query of a batch. */
void best_answer(best *best, const asking *asked, size_t query);

/* Reported distances to up to 32 points; `distances` has room for 32. */
INLINE void measure_refs(const ground *ground, const probe *from, const point_ref *refs, int count, double *distances) {
    const double *points[PAGE_SLOTS];
    for (int i = 0; i < count; i++) points[i] = ref_point(refs[i], ground->schema.width);
    ground->space.kernels->measure_points(&ground->space, from, points, count, distances);
}

INLINE void prefetch_refs(const schema *schema, const point_ref *refs, int count) {
    for (int i = 0; i < count; i++)
        prefetch_bytes(ref_point(refs[i], schema->width), MIN(schema->width * sizeof(double) + CACHE_LINE, 1024));
}

/* Measures and offers points that pass the filter. */
void best_measure(best *best, search *search, const probe *from, const point_ref *refs, size_t count);

/* Asks a reader some queries of a batch. */
INLINE znear_status ask_some(const reader *reader, search *search, const asking *asked, size_t query, size_t count) {
    const hit_columns *all = asked->columns;
    size_t first = query * asked->k;
    hit_columns own = {all->distances + first, all->ids + first, all->refs != NULL ? all->refs + first : NULL};
    const double *points = asked->points + query * search->ground->space.width;
    return reader->nearest(search, &(asking){asked->reach, asked->k, points, count, &own, asked->counts + query});
}
